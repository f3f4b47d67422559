"""The limits, from which docs/reference/limits.md is made. Input past one is refused at once."""

# Files

FILE_BYTES = 5 * 1024 * 1024
"""A memory, agent or cases file; also its examples' `yaml` blocks, with aliases expanded."""
FRONTMATTER_BYTES = 64 * 1024
"""Frontmatter, with aliases expanded."""
FRONTMATTER_DEPTH = 32
"""The levels of frontmatter."""
SPACE_FILE_BYTES = 64 * 1024
"""`spacekit.toml`."""
SPACE_FILE_DOTS = 200
"""The dots in one line of it. The TOML parser's memory grows with the square of a key's parts."""
GLOB_CHARACTERS = 1_000
"""A glob."""
GLOB_FORMS = 1_000
"""The patterns that the braces of one glob stand for."""
AGENT_GLOB_FORMS = 10_000
"""Those of all globs in one agent's file."""
BUNDLE_BYTES = 1024**3
"""A bundle, unpacked."""
BUNDLE_FILES = 100_000
"""The files of a bundle."""
MANIFEST_BYTES = 32 * 1024 * 1024
"""A bundle's manifest, or its zip's index."""
JSON_CHARACTERS = 64 * 1024 * 1024
"""One array, object or line in a file of facts. Parsing takes five to ten times as much memory."""

# Entries

ENTRY_CHARACTERS = 16_000
"""An entry, or a query."""
NAME_CHARACTERS = 256
"""A key, name, session id or context value. None may be empty."""
METADATA_BYTES = 4 * 1024
"""An entry's metadata, as JSON."""
PINNED_CHARACTERS = 8_000
"""The pinned entries of one overlay, counted as for a `budget`."""
MERGED_ENTRIES = 1_000
"""The entries that one `remember` replaces."""
MAX_ENTRIES = 1_000_000
"""`max_entries`, the facts of one `remember_many`, or the ids of one `forget_many`."""
WAITING_PROPOSALS = 1_000
"""The proposals that wait in one overlay."""
REASON_CHARACTERS = 1_000
"""What is kept of the reason for a hold, a refusal or a rejection."""
RETENTION_DAYS = 36_500
"""`retention_days`."""
NOTEBOOK_DAYS = 365
"""A notebook's `retention_days`."""
FORGOTTEN_DAYS = 30
"""How long a forgotten entry's text stays, so that forgetting it can be undone."""

# Runs

CONTEXT_KEYS = 100
"""The keys of a context."""
INPUTS = 1_000
"""A run's inputs."""
INPUT_CHARACTERS = 16_000_000
"""A run's inputs together, a message to `chat` or `mcp`, or what a command reads whole."""
TRACED_INPUT_BYTES = 64 * 1024
"""What a trace keeps of a run's inputs. Larger inputs run all the same."""
INPUT_DAYS = 30
"""How long a trace keeps a run's inputs and queries, unless the agent says otherwise."""
PATHS = 10_000
"""A run's paths."""
PATH_CHARACTERS = 4_096
"""One of those."""
TRACED_PATHS = 200
"""The paths that a trace keeps."""
HITS = 1_000
"""The `limit` of a search."""
MESSAGES = 10_000
"""The messages that one call appends to a session, or learns from."""
MESSAGE_CHARACTERS = 30 * 1024 * 1024
"""One message as JSON. Quoting can double that, and it must still fit on an export's line."""
MESSAGE_DEPTH = 200
"""The levels of one message. Python could write a deeper one as JSON, and then never read it."""
CONVERSATION_CHARACTERS = 4_000_000
"""The words that one call learns from."""
MODEL_PIECE_CHARACTERS = 24_000
"""What `learn` and `compact` put into one request to a model."""
MODEL_SECONDS = 120
"""How long they wait for one answer, unless they are told otherwise."""
HOOK_SECONDS = 10
"""How long a coding agent's hook keeps its user waiting."""

# Lists and requests

FILTER_CHARACTERS = 1_000
"""The `text` and the `words` that a list of entries is to match."""
FILTER_WORDS = 50
"""The `words` of such a list."""
WHERE_VALUES = 100
"""The values of `where`."""
CONTEXTS = 100_000
"""The contexts of one erasure."""
RUNS_TRIED = 100_000
"""The traced runs that one `diff` tries again."""
REQUEST_BYTES = 4 * 1024 * 1024
"""An HTTP request."""
PAGE_ITEMS = 1_000
"""One page of a list over HTTP."""
