"""A Space whose agent is shown the examples that match its question."""

EXAMPLES = """---
kind: examples
---
## money-back
Q: I want a refund. A: Offer one month's fee.

## slow-line
Q: The line is slow. A: Restart the router.
"""
REWORDED = EXAMPLES.replace("I want a refund", "Can I be reimbursed")
AGENT = """---
inputs: [question]
memory:
  read: [{name: solved, load: relevant, limit: 1}, policy, notes]
  write: notes
---
Help.
"""
CASES = """- name: refunds get the example
  context: {user: 7}
  inputs: {question: I want a refund}
  prompt:
    has: [one month's fee]
    lacks: [router]
  recall: {query: refund, memory: solved, finds: [one month's fee]}
"""
SPACE_FILES = {
    "memory/solved.memory.md": EXAMPLES,
    "memory/policy.memory.md": "## Returns\nGoods come back\nwithin 30 days.\n",
    "memory/notes.memory.md": "---\nscope: user\n---\n",
    "agents/a.agent.md": AGENT,
    "agents/a.tests.yaml": CASES,
}
