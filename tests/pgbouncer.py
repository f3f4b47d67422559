"""A real PgBouncer in transaction mode, in front of a server of `tests.postgres`."""

import os
import shutil
import socket
import subprocess
import time

import psycopg

from tests.postgres import unprivileged


class Pooler:
    def __init__(self, server, connections):
        """`connections` is how many the pooler has to the server, for all its clients."""
        self.server, self.connections = server, connections

    def __enter__(self):
        folders = os.pathsep.join([*os.get_exec_path(), "/usr/sbin"])
        program = shutil.which("pgbouncer", path=folders)
        assert program, "PgBouncer is not installed. Run scripts/need-programs.sh."
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        folder = self.server.folder
        (folder / "users.txt").write_text(f'"tester" "{self.server.password}"\n')
        (folder / "pgbouncer.ini").write_text(
            f"[databases]\npostgres = host=127.0.0.1 port={self.server.port}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {self.port}\nunix_socket_dir =\n"
            "auth_type = scram-sha-256\nauth_file = users.txt\npool_mode = transaction\n"
            f"default_pool_size = {self.connections}\nserver_round_robin = 1\n"
        )
        with open(folder / "log", "ab") as log:
            self.process = subprocess.Popen(
                [program, "pgbouncer.ini"], cwd=folder, stdout=log, stderr=log, **unprivileged()
            )
        deadline = time.monotonic() + 60
        while True:
            try:
                self.sql("SELECT 1")
                return self
            except psycopg.OperationalError:
                alive = self.process.poll() is None
                assert alive and time.monotonic() < deadline, self.server.log()
                time.sleep(0.05)

    def __exit__(self, *exception):
        self.process.kill()
        self.process.wait(60)

    def through(self, url):
        """The same store or database, reached through the pooler."""
        return url.replace(f":{self.server.port}/", f":{self.port}/")

    def sql(self, statement):
        with psycopg.connect(self.through(self.server.url()), autocommit=True) as connection:
            return connection.execute(statement).fetchall()
