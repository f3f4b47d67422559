"""Copy the seeds of another Space into this one, and pin them in `spacekit.toml`."""
