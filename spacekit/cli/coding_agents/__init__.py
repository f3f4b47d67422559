"""The commands under "Coding agents" in the help."""
