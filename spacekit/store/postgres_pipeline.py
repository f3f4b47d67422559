"""Send several statements to PostgreSQL in one round trip, with libpq's pipeline mode.

psycopg's own `pipeline()` saves the round trips too, but takes four times the client's CPU.
"""

import re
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

Statement = tuple[str, Values]

_MOST_VALUES_TO_PREPARE = 20
"""A statement with more is a batch. Those come in too many sizes for the server to keep."""


@lru_cache(maxsize=1024)
def _translate(sql: str) -> bytes:
    numbers = count(1)

    def replace(match: re.Match[str]) -> str:
        return f"${next(numbers)}" if match[0] == "?" else match[1] or "strpos("

    return re.sub(r"('[^']*')|\?|\binstr\(", replace, sql).encode()


class Pipeline:
    """Lasts as long as its connection, and keeps track of the statements prepared on it."""

    def __init__(self, connection: psycopg.Connection[Any]) -> None:
        self._connection, self._adapter = connection, Transformer(connection)
        self._prepared: dict[object, bytes] = {}
        self._names = (b"spacekit%d" % number for number in count())

    def run(self, *statements: Statement) -> list[Any]:
        """Returns the rows of the last statement, or raises the error of the first that failed."""
        try:
            result = self._connection.wait(self._exchange(statements))
        finally:
            if self._connection.pgconn.pipeline_status != PipelineStatus.OFF:
                self._connection.close()  # The exchange broke off, so answers are still to come.
        if not result.ntuples:
            return []
        self._adapter.set_pgresult(result)
        rows = self._adapter.load_rows(0, result.ntuples, tuple)
        self._adapter.set_pgresult(None)
        return rows

    def _exchange(self, statements: tuple[Statement, ...]) -> PQGen[PGresult]:
        libpq, adapter = self._connection.pgconn, self._adapter
        newly_prepared: dict[object, bytes] = {}
        libpq.enter_pipeline_mode()
        for sql, values in statements:
            dumped = adapter.dump_sequence(values, [PyFormat.AUTO] * len(values))
            if len(values) > _MOST_VALUES_TO_PREPARE:
                libpq.send_query_params(_translate(sql), dumped, adapter.types, adapter.formats)
                continue
            key = sql, adapter.types
            if not (name := self._prepared.get(key) or newly_prepared.get(key)):
                name = newly_prepared[key] = next(self._names)
                libpq.send_prepare(name, _translate(sql), adapter.types)
            libpq.send_query_prepared(name, dumped, adapter.formats)
        libpq.pipeline_sync()
        yield from generators.send(libpq)
        results: list[PGresult] = []
        for _ in range(len(statements) + len(newly_prepared) + 1):  # The sync has a result too.
            results += yield from generators.fetch_many(libpq)
        libpq.exit_pipeline_mode()
        for result in results:
            if result.status == ExecStatus.FATAL_ERROR:
                raise psycopg.errors.error_from_result(result)
        self._prepared |= newly_prepared  # After an error, the server skips all that follows.
        return results[-2]
