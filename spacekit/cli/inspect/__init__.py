"""The commands under "Inspect" in the help."""
