"""From an agent's memories to its prompt: what is shown, how it is written, what is kept of it."""
