"""A PostgreSQL server of its own, on loopback, for tests and benchmarks."""

import asyncio
import contextlib
import itertools
import os
import pwd
import signal
import subprocess
import tempfile

import asyncpg
import psutil

from tools.daemons import Daemon
from tools.programs import program
from tools.waiting import eventually, free_port


def sql(url, statement):
    async def ask():
        connection = await asyncpg.connect(url)
        try:
            return [tuple(row) for row in await connection.fetch(statement)]
        finally:
            await connection.close()

    return asyncio.run(ask())


class PostgreSQL:
    """Use it in a `with` block."""

    def __init__(self, *settings):
        self._folder, self._port = tempfile.TemporaryDirectory(), free_port()
        self._settings = [f"--{each}" for each in ("listen_addresses=127.0.0.1", "unix_socket_directories=", *settings)]
        self._numbers = itertools.count()
        self._options = {"cwd": self._folder.name}
        if os.geteuid() == 0:  # it refuses to run as root
            self._options["user"] = pwd.getpwnam("nobody").pw_uid
            os.chown(self._folder.name, self._options["user"], -1)
        make = [program("initdb"), "-D", "data", "-U", "hub", "--auth=trust", "--no-sync", "-E", "UTF8", "--no-locale"]
        subprocess.run(make, check=True, capture_output=True, **self._options)
        self.start()

    def start(self):
        command = [program("postgres"), "-D", "data", "-p", str(self._port), *self._settings]
        self._daemon = Daemon(command, f"{self._folder.name}/log", **self._options)
        self._daemon.wait_until(self._answers, timeout=120)

    def kill(self):
        """SIGKILL, for the server and all its children."""
        server = psutil.Process(self._daemon.process.pid)
        server.suspend()
        children = server.children()
        for process in (server, *children):
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        self._daemon.process.wait()
        eventually(lambda: all(map(_has_ended, children)))

    def new_database(self):
        """Its URL."""
        name = f"hub_{next(self._numbers)}"
        sql(self._url("postgres"), f"CREATE DATABASE {name}")
        return self._url(name)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._daemon.process.send_signal(signal.SIGQUIT)
        self._daemon.stop()
        self._folder.cleanup()

    def _url(self, name):
        return f"postgresql://hub@127.0.0.1:{self._port}/{name}"

    def _answers(self):
        with contextlib.suppress(asyncpg.PostgresError):
            return sql(self._url("postgres"), "SELECT 1")


def _has_ended(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True
