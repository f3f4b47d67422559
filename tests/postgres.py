"""A real PostgreSQL server on loopback, in a temporary folder."""

import os
import pwd
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import psycopg

from tests.support import BIN, POSTGRES_PASSWORD

SETTINGS = {
    "listen_addresses": "127.0.0.1",
    "unix_socket_directories": "",
    "fsync": "off",  # Tests kill processes, not the machine.
    "shared_buffers": "32MB",
    # Defaults that the driver must not rely on.
    "synchronous_commit": "off",
    "default_transaction_isolation": "serializable",
}


def programs():
    """The folder of the server's programs, looked for as scripts/need-programs.sh does."""
    folders = [*os.get_exec_path(), *Path("/usr/lib/postgresql").glob("*/bin")]
    folders.append(BIN.parent / "postgresql/bin")
    initdb = shutil.which("initdb", path=os.pathsep.join(map(str, folders)))
    assert initdb, "PostgreSQL is not installed. Run scripts/need-programs.sh."
    return Path(initdb).resolve().parent


def unprivileged():
    """Options of `subprocess.Popen` that leave root, which PostgreSQL refuses to run as."""
    if os.getuid():
        return {}
    nobody = pwd.getpwnam("nobody")
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


def durable_server():
    """With PostgreSQL's own defaults, for measuring."""
    return Server(
        {name: SETTINGS[name] for name in ("listen_addresses", "unix_socket_directories")}
    )


class Server:
    def __init__(self, settings=SETTINGS):
        self.settings = settings

    def __enter__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="spacekit-postgres-"))
        self.password = POSTGRES_PASSWORD
        self.process = None
        (self.folder / "password").write_text(self.password)
        if owner := unprivileged():
            for path in (self.folder, self.folder / "password"):
                os.chown(path, owner["user"], owner["group"])
        assert self._make_data().wait() == 0, self.log()
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.start()
        return self

    def _make_data(self):
        options = "-D data -U tester --pwfile password -A scram-sha-256 -E UTF8 --locale C -N"
        return self._spawn("initdb", *options.split())

    def __exit__(self, *exception):
        self.stop()
        shutil.rmtree(self.folder)

    def url(self, database="postgres"):
        return f"postgresql://tester:{self.password}@127.0.0.1:{self.port}/{database}"

    def new_store(self):
        return f"{self.url()}?schema=test_{secrets.token_hex(6)}"

    def sql(self, statement, database="postgres"):
        with psycopg.connect(self.url(database), autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def size_of(self, store):
        """The bytes of a store's tables and indexes."""
        [(size,)] = self.sql(
            "SELECT sum(pg_total_relation_size(oid)) FROM pg_class "
            f"WHERE relkind = 'r' AND relnamespace = '{store.rpartition('=')[2]}'::regnamespace"
        )
        return int(size)

    def start(self):
        settings = [f"--{name}={value}" for name, value in self.settings.items()]
        self.process = self._spawn("postgres", "-D", "data", "-p", str(self.port), *settings)
        deadline = time.monotonic() + 60
        while True:
            try:
                self.sql("SELECT 1")
                return
            except psycopg.OperationalError:
                assert self.process.poll() is None and time.monotonic() < deadline, self.log()
                time.sleep(0.05)

    def stop(self):
        """Stop as in a crash: with no checkpoint, and no goodbye to clients."""
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait(60)

    def log(self):
        return (self.folder / "log").read_text()

    def _spawn(self, program, *arguments):
        with open(self.folder / "log", "ab") as log:
            command = [programs() / program, *arguments]
            return subprocess.Popen(
                command, cwd=self.folder, stdout=log, stderr=log, **unprivileged()
            )


class Standby(Server):
    """It follows the primary by streaming replication, and takes only reads."""

    def __init__(self, primary):
        own = {
            "wal_retrieve_retry_interval": "100ms",
            "default_transaction_isolation": "read committed",
        }
        super().__init__(primary.settings | own)
        self.primary = primary

    def _make_data(self):
        self.password = self.primary.password
        options = "-D data --write-recovery-conf --checkpoint fast --no-sync -d"
        return self._spawn("pg_basebackup", *options.split(), self.primary.url())
