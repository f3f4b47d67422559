"""Send several statements to PostgreSQL in one round trip, with libpq's pipeline mode.

psycopg's own `pipeline()` saves the round trips too, but takes four times the client's CPU.
"""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import count
from typing import Any

import psycopg
from psycopg import generators
from psycopg.abc import PQGen
from psycopg.adapt import PyFormat, Transformer
from psycopg.pq import ExecStatus, PipelineStatus
from psycopg.pq.abc import PGresult

from spacekit.store.database import Values
from spacekit.store.schema import TABLES

Statement = tuple[str, Values]

_MOST_VALUES_TO_PREPARE = 32
"""A row of any table fits. A statement with more is a batch, and those come in too many sizes."""

_TRANSLATED = rf"""(?x) '[^']*' | \? | \binstr\(
    | \b(?P<keyword>FROM|JOIN|INTO|UPDATE)\ (?P<table>{"|".join(TABLES)})\b"""


@lru_cache(maxsize=1024)
def _translate(sql: str, schema: str) -> bytes:
    """Number the placeholders, and name each table's schema so that no `search_path` is needed."""
    numbers = count(1)

    def replace(match: re.Match[str]) -> str:
        if match["table"]:
            return f'{match["keyword"]} "{schema}".{match["table"]}'
        if match[0] == "?":
            return f"${next(numbers)}"
        return "strpos(" if match[0] == "instr(" else match[0]

    return re.sub(_TRANSLATED, replace, sql).encode()


class Pipeline:
    """Lasts as long as its connection, and keeps track of the statements prepared on it."""

    def __init__(self, connection: psycopg.Connection[Any], schema: str) -> None:
        self._connection, self._adapter = connection, Transformer(connection)
        self._schema = schema
        self._prepared: dict[object, bytes] = {}
        self._names = (b"spacekit%d" % number for number in count())
        # A pooler greets its client with a made-up process id. It may send each transaction to
        # another process of the server, which would not know a statement that was prepared earlier.
        self._pooled = True
        self._pooled = self.run(("SELECT pg_backend_pid()", ())) != [(connection.info.backend_pid,)]

    def run(self, *statements: Statement) -> list[Any]:
        """Returns the rows of the last statement, or raises the error of the first that failed."""
        return self.rows_of(statements, [-1])[0]

    def rows_of(self, statements: Sequence[Statement], wanted: Iterable[int]) -> list[list[Any]]:
        """Like `run`, and returns the rows of the statement at each `wanted` index."""
        connection = self._connection
        try:
            results = connection.wait(self._exchange(statements))
        finally:
            if connection.pgconn.pipeline_status != PipelineStatus.OFF:  # The wait broke off.
                with suppress(psycopg.Error):  # Or the server would go on to a COMMIT among them.
                    connection.cancel_safe(timeout=5)
                connection.close()
        return [self._rows(results[index]) for index in wanted]

    def _rows(self, result: PGresult) -> list[Any]:
        if not result.ntuples:
            return []
        self._adapter.set_pgresult(result)
        rows = self._adapter.load_rows(0, result.ntuples, tuple)
        self._adapter.set_pgresult(None)
        return rows

    def _exchange(self, statements: Sequence[Statement]) -> PQGen[list[PGresult]]:
        libpq, dumped = self._connection.pgconn, [self._dump(*one) for one in statements]
        names: dict[object, bytes] = {}
        steps: list[object] = []  # For each result to come: what that step prepares, or None.
        libpq.enter_pipeline_mode()
        for sql, values, types, formats in dumped:
            if self._pooled or len(values) > _MOST_VALUES_TO_PREPARE:
                libpq.send_query_params(sql, values, types, formats)
            else:
                if not (name := self._prepared.get((sql, types)) or names.get((sql, types))):
                    name = names[sql, types] = next(self._names)
                    libpq.send_prepare(name, sql, types)
                    steps.append((sql, types))
                libpq.send_query_prepared(name, values, formats)
            steps.append(None)
        libpq.pipeline_sync()
        yield from generators.send(libpq)
        results: list[PGresult] = []
        for _ in range(len(steps) + 1):  # The sync has a result too.
            results += yield from generators.fetch_many(libpq)
        libpq.exit_pipeline_mode()
        for prepared, result in zip(steps, results, strict=False):
            if result.status == ExecStatus.FATAL_ERROR:  # The server has skipped all that follows.
                raise psycopg.errors.error_from_result(result)
            if prepared:
                self._prepared[prepared] = names[prepared]
        return [result for prepared, result in zip(steps, results, strict=False) if not prepared]

    def _dump(self, sql: str, values: Values) -> tuple[bytes, Any, Any, Any]:
        dumped = self._adapter.dump_sequence(values, [PyFormat.AUTO] * len(values))
        return _translate(sql, self._schema), dumped, self._adapter.types, self._adapter.formats
