"""The stated limits. Past one comes a quick refusal that names it."""

FILE_BYTES = 5 * 1024 * 1024
FRONTMATTER_BYTES = 64 * 1024
FRONTMATTER_DEPTH = 32
ENTRY_CHARACTERS = 16_000
MESSAGE_CHARACTERS = 30 * 1024 * 1024
"""As JSON. Quoted again, which can double it, it must still fit on a line of an export."""
NAME_CHARACTERS = 256
MAX_ENTRIES = 1_000_000
RETENTION_DAYS = 36_500
NOTEBOOK_DAYS = 365
HITS = 1_000
BUNDLE_BYTES = 1024**3
BUNDLE_FILES = 100_000
