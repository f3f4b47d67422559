"""What changed between two versions of a Space, and who changed it."""
