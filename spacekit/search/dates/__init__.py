"""Read the dates and periods that a text names."""
