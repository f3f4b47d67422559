"""Passages and ranking. It knows nothing of stores or runs."""
