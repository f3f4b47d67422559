"""Rules that every layer shares: errors, limits, text, times, ids, files and secrets."""
