"""The commands under "Maintain" in the help."""
