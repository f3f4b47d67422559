"""`import`: add an export to a store or restore it, and keep out what was erased."""
