"""Export a whole store, and restore an export."""
