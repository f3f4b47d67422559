"""Entries, and the one path by which they are added, replaced and removed."""
