"""The documented limits. Input past a limit is refused at once, with a message naming it."""

FILE_BYTES = 5 * 1024 * 1024
FRONTMATTER_BYTES = 64 * 1024
SPACE_FILE_BYTES = 64 * 1024
SPACE_FILE_DOTS = 200
"""In one line. The TOML parser's memory grows with the square of a key's parts."""
FRONTMATTER_DEPTH = 32
ENTRY_CHARACTERS = 16_000
PINNED_CHARACTERS = 8_000
"""What one overlay's pinned entries cost in a prompt, counted as for a budget."""
METADATA_BYTES = 4 * 1024
MERGED_ENTRIES = 1_000
"""How many entries one `remember` can replace."""
WAITING_PROPOSALS = 1_000
"""In one overlay."""
REASON_CHARACTERS = 1_000
"""How much is kept of the reason for a hold, a refusal or a rejection."""
MODEL_SECONDS = 120
"""How long `learn` and `compact` wait for one answer, unless they are told otherwise."""
HOOK_SECONDS = 10
"""How long a client's hook may keep its user waiting."""
MODEL_PIECE_CHARACTERS = 24_000
"""How much of a conversation or of an overlay they put into one request."""
MESSAGES = 10_000
"""How many one call can append to a session, or learn from."""
CONVERSATION_CHARACTERS = 4_000_000
"""The words that one call can learn from."""
MESSAGE_CHARACTERS = 30 * 1024 * 1024
"""One message as JSON. Quoting can double that, and it must still fit on an export's line."""
INPUT_CHARACTERS = 16_000_000
"""A run's inputs together. Also a message to `chat` or `mcp`, and what a command reads whole."""
INPUTS = 1_000
FILTER_CHARACTERS = 1_000
"""The `text` and the `words` that a list of entries is to match."""
CONTEXT_KEYS = 100
CONTEXTS = 100_000
"""How many one erasure takes."""
PATHS = 10_000
PATH_CHARACTERS = 4_096
TRACED_INPUT_BYTES = 64 * 1024
"""How much of a run's inputs its trace keeps. Larger inputs run all the same."""
NAME_CHARACTERS = 256
GLOB_CHARACTERS = 1_000
GLOB_FORMS = 1_000
"""How many patterns the braces of one glob may stand for."""
AGENT_GLOB_FORMS = 10_000
"""And those of all globs in one agent's file."""
TRACED_PATHS = 200
"""How many of a run's paths its trace keeps."""
MAX_ENTRIES = 1_000_000
RETENTION_DAYS = 36_500
NOTEBOOK_DAYS = 365
FORGOTTEN_DAYS = 30
"""How long a forgotten entry's text stays, so that forgetting it can be undone."""
INPUT_DAYS = 30
"""How long a trace keeps a run's inputs and queries, unless the agent says otherwise."""
HITS = 1_000
RUNS_TRIED = 100_000
"""How many traced runs one `diff` tries again."""
JSON_CHARACTERS = 64 * 1024 * 1024
"""One array, object or line in a file of facts. Parsing takes five to ten times as much memory."""
REQUEST_BYTES = 4 * 1024 * 1024
PAGE_ITEMS = 1_000
"""One page of a list over HTTP."""
BUNDLE_BYTES = 1024**3
BUNDLE_FILES = 100_000
