- name: refund questions get the refund rule
  context: {contract_id: 88}
  inputs: {question: I want a refund}
  prompt: {has: [one month's fee], max_characters: 8000}
  recall: {query: refund, limit: 3, finds: [one month's fee], misses: [Opening hours]}

- name: a customer's notes stay their own
  context: {contract_id: 88}
  given:
    - Prefers email.
    - {text: Prefers fax., context: {contract_id: 89}}
  prompt: {has: [Prefers email.], lacks: [Prefers fax.]}
