"""The tables, as a list of migrations. A released migration is never edited; add another.

Times are microseconds since the epoch. Each dialect fills in the parts in braces.
"""

import json
import re
from collections.abc import Mapping

from spacekit.core.errors import StoreError
from spacekit.core.text import canonical_json
from spacekit.store import context_index, overlays
from spacekit.store.database import Transaction

TABLES = (
    *("overlays", "entries", "history", "runs", "events", "texts", "sessions", "messages"),
    *("notebooks", "vectors", "tokens", "context_index", "proposals"),
    *("segments", "segment_pages", "spaces", "forgotten", "erasures", "learners"),
)

_ENTRY = """
    overlay BIGINT NOT NULL, position BIGINT NOT NULL, id TEXT NOT NULL, version BIGINT NOT NULL,
    slot BIGINT NOT NULL, agent TEXT NOT NULL, key TEXT, text TEXT NOT NULL,
    written BIGINT NOT NULL, expires BIGINT, run TEXT NOT NULL, agent_digest TEXT,
    source_commit TEXT, context TEXT NOT NULL, actor TEXT"""

_RICHER_ENTRY = """
    ALTER TABLE {table} ADD own_key INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE {table} ADD stated BIGINT NOT NULL DEFAULT 0;
    ALTER TABLE {table} ADD pinned INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE {table} ADD metadata TEXT;
    ALTER TABLE {table} ADD own_metadata INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE {table} ADD merged_from TEXT;
    ALTER TABLE {table} ADD approval TEXT;
    UPDATE {table} SET stated = written;
"""

_DUE = """
    ALTER TABLE {0} ADD due BIGINT;
    CREATE INDEX due_{0} ON {0} (due) WHERE due IS NOT NULL;
"""

# Schema 2 did not note which keys were another program's ids. Those were UUIDs.
_KEY_IS_ID = """
    ALTER TABLE {0} ADD key_is_id INTEGER NOT NULL DEFAULT 0;
    UPDATE {0} SET key_is_id = 1
        WHERE key LIKE '________-____-____-____-____________'
        AND ltrim(key, '0123456789abcdef-') = '';
"""

MIGRATIONS = [
    f"""
    CREATE TABLE overlays (
        id BIGINT PRIMARY KEY, address TEXT NOT NULL UNIQUE,
        instance TEXT NOT NULL, memory TEXT NOT NULL, owner TEXT NOT NULL, scope TEXT NOT NULL,
        notebook TEXT NOT NULL,
        position BIGINT NOT NULL DEFAULT 0, epoch BIGINT NOT NULL DEFAULT 0,
        live BIGINT NOT NULL DEFAULT 0, characters BIGINT NOT NULL DEFAULT 0,
        counted_at BIGINT NOT NULL DEFAULT 0, last_expiry BIGINT NOT NULL DEFAULT 0
    ) {{clustered}};
    CREATE INDEX overlays_by_memory ON overlays (instance, memory, id);

    CREATE TABLE entries ({_ENTRY}, PRIMARY KEY (overlay, position, id));
    CREATE UNIQUE INDEX entries_by_id ON entries (id);
    CREATE INDEX entries_by_slot ON entries (slot);
    CREATE INDEX entries_by_expiry ON entries (overlay, expires) WHERE expires IS NOT NULL;

    CREATE TABLE history (
        {_ENTRY}, ended BIGINT NOT NULL, ended_by TEXT NOT NULL, ended_how TEXT NOT NULL,
        PRIMARY KEY (id, version)
    );
    CREATE INDEX history_by_overlay ON history (overlay, position);

    CREATE TABLE runs (
        n {{serial}}, id TEXT NOT NULL UNIQUE, instance TEXT NOT NULL, agent TEXT, actor TEXT,
        context TEXT NOT NULL, started BIGINT NOT NULL, finished BIGINT, status TEXT,
        erased INTEGER NOT NULL
    );
    CREATE INDEX runs_by_start ON runs (instance, started, n);
    CREATE INDEX runs_by_finish ON runs (instance, finished);

    CREATE TABLE events (
        run TEXT NOT NULL, seq INTEGER NOT NULL, type TEXT NOT NULL, time BIGINT NOT NULL,
        data TEXT NOT NULL, refs TEXT, PRIMARY KEY (run, seq)
    ) {{clustered}};

    CREATE TABLE texts (
        instance TEXT NOT NULL, digest TEXT NOT NULL, used BIGINT NOT NULL, body TEXT NOT NULL,
        PRIMARY KEY (instance, digest)
    );

    CREATE TABLE sessions (
        id TEXT PRIMARY KEY, instance TEXT NOT NULL, agent TEXT NOT NULL, context TEXT NOT NULL,
        started BIGINT NOT NULL, used BIGINT NOT NULL, snapshot TEXT
    );
    CREATE INDEX sessions_by_use ON sessions (instance, used);

    CREATE TABLE messages (
        session TEXT NOT NULL, seq BIGINT NOT NULL, body TEXT NOT NULL, PRIMARY KEY (session, seq)
    );

    CREATE TABLE notebooks (
        id TEXT PRIMARY KEY, instance TEXT NOT NULL, agent TEXT NOT NULL, memory TEXT NOT NULL,
        scope TEXT NOT NULL, context TEXT NOT NULL, key TEXT, label TEXT, created BIGINT NOT NULL,
        expires BIGINT NOT NULL, agent_digest TEXT, source_commit TEXT, claim TEXT UNIQUE
    );
    CREATE INDEX notebooks_by_expiry ON notebooks (instance, expires);

    CREATE TABLE vectors (
        instance TEXT NOT NULL, entry TEXT NOT NULL, model TEXT NOT NULL, digest TEXT NOT NULL,
        data BYTEA NOT NULL
    );
    CREATE UNIQUE INDEX vectors_by_entry ON vectors (entry, model, digest, instance);

    CREATE TABLE tokens (
        id TEXT PRIMARY KEY, hash TEXT NOT NULL UNIQUE, instance TEXT NOT NULL, agent TEXT NOT NULL,
        context TEXT NOT NULL, label TEXT, created BIGINT NOT NULL, expires BIGINT
    )
    """,
    """
    {key_every_table};
    {number_and_pack_events};

    CREATE TABLE context_index (
        id TEXT NOT NULL, kind TEXT NOT NULL, pair BIGINT NOT NULL, key TEXT NOT NULL,
        PRIMARY KEY (id, kind, pair)
    ) {clustered};
    CREATE INDEX context_index_by_pair ON context_index (key, pair, kind);

    ALTER TABLE overlays ADD shape TEXT NOT NULL DEFAULT '';
    CREATE INDEX overlays_by_shape ON overlays (instance, shape, id);

    CREATE INDEX runs_erased_while_open ON runs (id) WHERE erased = 1 AND finished IS NULL;
    CREATE INDEX tokens_by_instance ON tokens (instance);
    ALTER TABLE tokens ADD review INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE tokens ADD any_keys TEXT NOT NULL DEFAULT '[]';
    ALTER TABLE tokens ADD role TEXT;
    ALTER TABLE tokens ADD actor TEXT;

    CREATE TABLE proposals (
        id TEXT NOT NULL, run TEXT NOT NULL, overlay BIGINT NOT NULL, slot BIGINT NOT NULL,
        entry TEXT NOT NULL, targets TEXT NOT NULL, agent TEXT NOT NULL, key TEXT, pin INTEGER,
        metadata TEXT, stated BIGINT NOT NULL, retention_days BIGINT, written BIGINT NOT NULL,
        position BIGINT NOT NULL, expires BIGINT, agent_digest TEXT, source_commit TEXT,
        context TEXT NOT NULL, actor TEXT, merged_from TEXT, reason TEXT NOT NULL, decision TEXT,
        decided BIGINT, decided_in TEXT, decided_by TEXT, remark TEXT, text TEXT,
        PRIMARY KEY (id, run)
    );
    CREATE INDEX proposals_by_overlay ON proposals (overlay, id, run);
    CREATE INDEX proposals_by_entry ON proposals (entry);
    CREATE INDEX waiting_proposals ON proposals (overlay, slot, position) WHERE decision IS NULL;

    ALTER TABLE overlays ADD changed TEXT NOT NULL DEFAULT '';
    CREATE TABLE segments (
        id BIGINT PRIMARY KEY, overlay BIGINT NOT NULL, pages BIGINT NOT NULL,
        position BIGINT NOT NULL, epoch BIGINT NOT NULL, spoiled INTEGER NOT NULL,
        gone TEXT NOT NULL, entries TEXT NOT NULL, facts BYTEA NOT NULL
    );
    CREATE INDEX segments_by_overlay ON segments (overlay);
    CREATE INDEX spoiled_segments ON segments (overlay) WHERE spoiled = 1;
    CREATE TABLE segment_pages (id BIGINT PRIMARY KEY, data BYTEA NOT NULL);

    CREATE TABLE spaces (instance TEXT PRIMARY KEY, name TEXT NOT NULL);

    CREATE INDEX runs_by_agent ON runs (instance, agent, started, n);
    CREATE INDEX runs_of_people ON runs (instance, started, n) WHERE actor IS NOT NULL;
    CREATE INDEX runs_not_ok ON runs (instance, status, started, n) WHERE status <> 'ok';
    CREATE INDEX refusals ON events (run) WHERE type = 'memory.refused';
    CREATE INDEX newest_entries ON entries (position, id) WHERE id <> '';
    CREATE INDEX notebooks_by_memory ON notebooks (instance, memory, created);
    """
    + _RICHER_ENTRY.format(table="entries")
    + _RICHER_ENTRY.format(table="history")
    + """
    CREATE INDEX pinned_entries ON entries (overlay, position, id) WHERE pinned = 1
    """,
    # The segments of schema 2 lack when entries were written, and take `-d` and `-D` for copies.
    # A row with no `due`, or a version with no `retention_days`, is never pruned unasked.
    """
    DELETE FROM segment_pages;
    DELETE FROM segments;

    ALTER TABLE entries ADD retention_days BIGINT;
    ALTER TABLE history ADD retention_days BIGINT;
    ALTER TABLE overlays ADD longest_life BIGINT NOT NULL DEFAULT 0;
    UPDATE overlays SET longest_life = coalesce((
        SELECT max(coalesce(expires - written, 9223372036854775807))
        FROM entries WHERE overlay = overlays.id
    ), 0);
    CREATE INDEX expiring_entries ON entries (expires)
        WHERE expires IS NOT NULL AND retention_days IS NOT NULL;
    CREATE INDEX expiring_history ON history (expires)
        WHERE expires IS NOT NULL AND retention_days IS NOT NULL AND ended_how <> 'renewed';

    CREATE TABLE forgotten (
        instance TEXT NOT NULL, fingerprint BIGINT NOT NULL, time BIGINT NOT NULL,
        PRIMARY KEY (instance, fingerprint)
    ) {clustered};
    CREATE TABLE erasures (
        n {counter}, id TEXT NOT NULL, instance TEXT NOT NULL, time BIGINT NOT NULL,
        target TEXT NOT NULL, UNIQUE (id, instance)
    );
    CREATE TABLE learners (
        caller BIGINT NOT NULL, number BIGINT NOT NULL, expires BIGINT NOT NULL,
        PRIMARY KEY (caller, number)
    ) {clustered};
    ALTER TABLE tokens ADD own_entries INTEGER NOT NULL DEFAULT 0;
    """
    + "".join(map(_KEY_IS_ID.format, ("entries", "history", "proposals")))
    + """
    UPDATE overlays SET characters = characters - 36 * (
        SELECT count(*) FROM entries
        WHERE overlay = overlays.id AND key_is_id = 1 AND (expires IS NULL OR expires > counted_at)
    );
    """
    + "".join(map(_DUE.format, ("history", "proposals", "notebooks", "events"))),
]

# `events.packed` has no default, so that a process of schema 1 which is still running fails at its
# next write. What it wrote would be missing from `context_index`, and so escape erasure.
SQLITE = {
    "serial": "INTEGER PRIMARY KEY",
    "counter": "INTEGER PRIMARY KEY AUTOINCREMENT",  # It never gives a number twice.
    "clustered": "WITHOUT ROWID",
    "key_every_table": "",
    "number_and_pack_events": """
        ALTER TABLE events RENAME TO earlier_events;
        CREATE TABLE events (
            arrival INTEGER PRIMARY KEY AUTOINCREMENT, run TEXT NOT NULL, seq INTEGER NOT NULL,
            type TEXT NOT NULL, time BIGINT NOT NULL, data TEXT NOT NULL, refs TEXT,
            packed BYTEA NOT NULL, UNIQUE (run, seq)
        );
        INSERT INTO events SELECT NULL, *, x'' FROM earlier_events;
        DROP TABLE earlier_events
    """,
}
POSTGRES = {
    "serial": "BIGINT GENERATED BY DEFAULT AS IDENTITY PRIMARY KEY",
    "counter": "BIGINT GENERATED BY DEFAULT AS IDENTITY PRIMARY KEY",
    "clustered": "",
    "text": 'TEXT COLLATE "C"',  # So that text sorts as in SQLite, whatever the database's locale.
    # A publication refuses updates and deletions in a table without a primary key.
    "key_every_table": """
        ALTER TABLE vectors ADD PRIMARY KEY USING INDEX vectors_by_entry;
        ALTER TABLE spacekit_version ADD PRIMARY KEY (version)
    """,
    "number_and_pack_events": """
        ALTER TABLE events ADD packed BYTEA NOT NULL DEFAULT '', ADD arrival BIGINT;
        ALTER TABLE events ALTER packed DROP DEFAULT, ALTER arrival SET DEFAULT txid_current();
        CREATE INDEX events_by_arrival ON events (arrival)
    """,
}


def is_current(version: int, label: str) -> bool:
    """Whether a store at `version` needs no migration. One from a newer release is refused."""
    if version > len(MIGRATIONS):
        raise StoreError(
            f"The store {label} has schema version {version}, from a newer release of spacekit; "
            f"this one reads up to version {len(MIGRATIONS)}. It was left untouched.",
            "Upgrade spacekit.",
        )
    return version == len(MIGRATIONS)


def migrate(tx: Transaction, version: int, dialect: Mapping[str, str]) -> int:
    """Apply what follows `version`. The caller holds a lock, and commits the result with it."""
    for migration in MIGRATIONS[version:]:
        statements = migration.format_map(dialect)
        if text_type := dialect.get("text"):
            statements = re.sub(r"\bTEXT\b", text_type, statements)
        for statement in filter(str.strip, statements.split(";")):
            tx.run(statement)
    if version == 1:  # What SQL alone cannot work out.
        _complete_erasures(tx)
        overlays.fill_shapes(tx)
        context_index.fill(tx)
    return len(MIGRATIONS)


def _complete_erasures(tx: Transaction) -> None:
    """Under schema 1, an erased run kept its notebook, and warnings that can quote its caller."""
    erased = "SELECT id FROM runs WHERE erased = 1"
    starts = f"SELECT run, seq, data FROM events WHERE run IN ({erased}) AND type = 'run.started'"
    for run, seq, stored in tx.run(starts):
        data = json.loads(stored)
        if data.get("notebook") or data.get("warnings"):
            blanked = canonical_json(data | {"notebook": None, "warnings": [], "erased": True})
            tx.send("UPDATE events SET data = ? WHERE run = ? AND seq = ?", (blanked, run, seq))


def touch(tx: Transaction) -> None:
    """Fail if the store cannot be written to, as on a full disk. Nothing is changed."""
    tx.run("INSERT INTO learners (caller, number, expires) VALUES (0, 0, 0)")
    tx.run("DELETE FROM learners WHERE caller = 0 AND number = 0")
