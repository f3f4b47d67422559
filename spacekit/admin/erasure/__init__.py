"""Delete for good: one person's data on request, and whatever has aged."""
