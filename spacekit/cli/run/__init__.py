"""The commands under "Run" in the help."""
