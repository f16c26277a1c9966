"""A host app run as its users run it: `flask` commands, each a process of its own."""

import os
import re
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

from sqlalchemy import create_engine, select
from sqlalchemy.orm import Session
from sqlalchemy.pool import NullPool

from tests.support.waiting import wait_until

ROOT = Path(__file__).parent.parent.parent
RETRY_WINDOW = 90  # seconds: several tests may be starting processes on one core


class Process:
    def __init__(self, command, *, log, **options):
        if setpriv := shutil.which("setpriv"):  # so that it ends even if pytest is killed
            command = [setpriv, "--pdeathsig", "SIGKILL", *command]
        self._log = log
        with log.open("wb") as output:
            self._process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, **options
            )

    @property
    def output(self):
        return self._log.read_text(errors="replace")

    @property
    def pid(self):
        return self._process.pid

    @property
    def is_running(self):
        return self._process.poll() is None

    @property
    def smtp_port(self):
        return int(self.prints(r"SMTP: +127\.0\.0\.1:(\d+)\s")[1])

    @property
    def url(self):
        """The web server's root, with no slash at the end."""
        return self.prints(r"(?:Console:|Running on) +(http://127\.0\.0\.1:\d+)\D")[1]

    def prints(self, pattern, timeout=RETRY_WINDOW):
        """Wait until the output matches, and return the match."""

        def match():
            was_running = self.is_running
            found = re.search(pattern, self.output)
            assert found or was_running, f"It ended without printing {pattern}:\n{self.output}"
            return found

        return wait_until(match, timeout=timeout)

    def wait(self):
        return self._process.wait(RETRY_WINDOW)

    def stop(self, signal=None):
        """Send SIGTERM, or another signal, and return the exit code."""
        self._process.send_signal(signal) if signal else self._process.terminate()
        return self.wait()

    def kill(self):
        self._process.kill()
        self.wait()


class Deployment:
    """One app and its processes. `settings` is their environment; it may change between starts."""

    def __init__(self, folder, app=ROOT / "app.py", python=sys.executable, **settings):
        self.folder, self.app, self.python = folder, app, python
        self.instance = folder / "instance"
        self.settings = {"INSTANCE_PATH": self.instance, "SAMPLE_HISTORY": 0, **settings}
        self.processes = []

    def start(self, *arguments):
        settings = {name: str(value) for name, value in self.settings.items()}
        process = Process(
            [self.python, "-m", "flask", "--app", self.app, *arguments],
            log=self.folder / f"process-{len(self.processes)}.log",
            cwd=self.folder,
            env={**os.environ, **settings},
        )
        self.processes.append(process)
        return process

    def run(self, *arguments):
        """Run a command to its end, and return its output."""
        process = self.start(*arguments)
        assert process.wait() == 0, process.output
        return process.output

    def dev(self):
        process = self.start("protege", "dev", "--port", "0", "--smtp-port", "0")
        assert process.url and process.smtp_port
        return process

    def web(self):
        return self.start("run", "--port", "0")

    def smtp(self):
        return self.start("protege", "smtp", "--host", "127.0.0.1", "--port", "0")

    def worker(self):
        process = self.start("protege", "worker")
        process.prints("Worker ready")
        return process

    def session(self):
        url = self.settings.get("DATABASE_URL", f"sqlite:///{self.instance}/scoop.db")
        return Session(_engine(str(url)))

    def all(self, table, **filter_by):
        """The rows as the database has them now, oldest first. Only their columns are loaded."""
        with self.session() as session:
            return session.scalars(select(table).filter_by(**filter_by).order_by(table.id)).all()

    def close(self):
        for process in self.processes:
            process.kill()
            print(process.output)  # pytest shows it if the test failed


@cache
def _engine(url):
    """Return one engine for each URL, or a test that polls would compile its query each time."""
    return create_engine(url, poolclass=NullPool)
