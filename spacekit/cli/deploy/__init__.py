"""The commands under "Deploy" in the help."""
