"""One use of an agent, from its start to its end."""
