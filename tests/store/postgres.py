"""A temporary PostgreSQL server, for tests and benchmarks."""

import os
import shutil
import subprocess
import uuid
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import psycopg

from tests.helpers import require_program


class PostgresServer:
    """A private server that listens only on a Unix socket in `directory`."""

    def __init__(self, directory):
        debian_paths = sorted(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"), reverse=True)
        self._pg_ctl = require_program("pg_ctl", *debian_paths)
        self._owner = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root.
        self.directory = directory
        if self._owner:
            shutil.chown(directory, self._owner)
        self._run_pg_ctl("initdb", "-o", "-U test -A trust -E UTF8 --locale=C.UTF-8 --no-sync")

    def start(self):
        options = f"-k {self.directory} -h '' -c fsync=off"
        self._run_pg_ctl("start", "-l", f"{self.directory}/log", "-o", options)

    def kill(self):
        self._run_pg_ctl("stop", "-m", "immediate")

    def create_database_url(self):
        """The URL of a new schema, which is much faster to create than a database."""
        name = f"test_{uuid.uuid4().hex}"
        with psycopg.connect(host=self.directory, user="test", dbname="postgres") as connection:
            connection.execute(f"CREATE SCHEMA {name}")
        return f"postgresql://test@/postgres?host={self.directory}&options=-csearch_path%3D{name}"

    def _run_pg_ctl(self, *arguments):
        command = [self._pg_ctl, "--silent", "-D", f"{self.directory}/data", *arguments]
        subprocess.run(command, check=True, user=self._owner, cwd=self.directory)


@contextmanager
def run_postgres():
    with TemporaryDirectory(dir="/tmp") as directory:  # A socket's path must be short.
        server = PostgresServer(directory)
        server.start()
        try:
            yield server
        finally:
            server.kill()
