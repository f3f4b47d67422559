"""The commands under "Author" in the help."""
