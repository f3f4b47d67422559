"""Events: their definitions, and how they are recorded, read, described and redacted."""
