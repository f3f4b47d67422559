- name: the reviewer sees what the desk has learned
  context: {contract_id: 88}
  given:
    - {text: Prefers email., agent: support}
  prompt: {has: [Prefers email.]}
