"""What an author can learn from a memory's entries and searches: `space.insights`."""
