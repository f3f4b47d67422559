"""List, edit, undo and compact entries, and keep notebooks."""
