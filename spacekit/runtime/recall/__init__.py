"""Search the seeds and entries that a run may read."""
