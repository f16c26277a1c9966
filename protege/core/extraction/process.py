"""Runs the child process that reads one file, and interprets how it ended."""

import os
import pickle
import signal
import subprocess
import sys
import time
from pathlib import Path

from protege.base.text import counted, describe, file_size
from protege.core.extraction.messages import OUT_OF_MEMORY, OUT_OF_TIME, Contents, Label, Request
from protege.db.fair_semaphore import FairSemaphore
from protege.errors import StoreUnavailable

AT_ONCE = 2  # child processes for each worker process
CPU_SECONDS = 15
MEMORY_BYTES = 768 * 2**20
CLOCK_SECONDS = 35.0  # the wall-clock limit, for a child that gets only part of a core
# Covers fetching, waiting for a turn and reading. It is below a tool's default time-out.
TOTAL_SECONDS = 50.0

_SCRIPT = Path(__file__).parents[2] / "tools" / "extractors" / "child.py"
# What Python and its libraries may need in order to load. The child gets no other variable.
_INHERITED_VARIABLES = (
    "DYLD_LIBRARY_PATH",
    "LD_LIBRARY_PATH",
    "PATH",
    "PYTHONDONTWRITEBYTECODE",
    "PYTHONHOME",
    "PYTHONPYCACHEPREFIX",
    "SYSTEMROOT",
)
_REMEDY = "Ask for a smaller or simpler copy, or for the part that matters."
_BUSY = "This worker is busy reading other files. The run will try again."

_turns = FairSemaphore(AT_ONCE)


class ReaderUnavailable(StoreUnavailable):
    """A file cannot be read just now, through no fault of its own. The run waits, and retries."""


def read(
    label: Label,
    content: bytes,
    *,
    sees: bool,
    began: float,
    path: str = "",
    as_document: bool = False,
) -> Contents:
    """Read the file in a child process, within `TOTAL_SECONDS` of the monotonic time `began`."""
    request = Request(
        label=label,
        path=path,
        sees=sees,
        as_document=as_document,
        cpu_seconds=CPU_SECONDS,
        memory_bytes=MEMORY_BYTES,
        content=content,
    )
    turns, deadline = _turns, began + TOTAL_SECONDS
    if not turns.enter(seconds=max(deadline - CLOCK_SECONDS - time.monotonic(), 0)):
        raise ReaderUnavailable(_BUSY)
    seconds = min(CLOCK_SECONDS, deadline - time.monotonic())
    try:
        return _outcome(_run(request, seconds))
    except subprocess.TimeoutExpired:
        if seconds < CLOCK_SECONDS - 1:  # a slow file store has used some of the file's time
            raise ReaderUnavailable(_BUSY) from None
        return _too_slow()
    finally:
        turns.leave()


def _run(request: Request, seconds: float) -> subprocess.CompletedProcess[bytes]:
    environment = {name: os.environ[name] for name in _INHERITED_VARIABLES if name in os.environ}
    environment["PYTHONPATH"] = os.pathsep.join(str(Path(one).absolute()) for one in sys.path)
    environment["MALLOC_ARENA_MAX"] = "1"  # glibc reserves 64 MiB of the limit for each arena
    try:
        # A new interpreter, since a fork would hold our secrets and the locks of other threads.
        return subprocess.run(
            [_python(), "-P", "-S", str(_SCRIPT)],
            input=pickle.dumps(request),
            capture_output=True,
            env=environment,
            timeout=seconds,
            start_new_session=True,  # so that Ctrl-C does not kill it while the worker finishes
        )
    except OSError as error:
        cause = f"The process that reads files could not start ({describe(error)})."
        raise ReaderUnavailable(cause) from error


def _python() -> str:
    """Return the interpreter's path. Under uWSGI and mod_wsgi, `sys.executable` is the server."""
    if Path(sys.executable or "").name.lower().startswith(("python", "pypy")):
        return sys.executable
    name = "python.exe" if os.name == "nt" else "bin/python{}.{}".format(*sys.version_info)
    return str(Path(sys.base_exec_prefix, name))


def _outcome(child: subprocess.CompletedProcess[bytes]) -> Contents:
    code = child.returncode
    if code == 0:
        return Contents.from_bytes(child.stdout)
    if code == OUT_OF_TIME or _is_signal(code, "SIGXCPU"):
        return _too_slow()
    if code == OUT_OF_MEMORY:
        return Contents(refusal=f"it needs over {file_size(MEMORY_BYTES)} of memory. {_REMEDY}")
    if _is_signal(code, "SIGTERM", "SIGINT", "SIGHUP"):  # as systemd sends to a whole service
        raise ReaderUnavailable("The process that read a file was stopped. The run will try again.")
    if _is_signal(code, "SIGKILL"):
        killed = f"its reader was killed, perhaps because the machine is short of memory. {_REMEDY}"
        return Contents(refusal=killed, is_final=False)
    if stderr := child.stderr.decode(errors="replace").strip():
        raise RuntimeError(f"The process that reads files could not start.\n{stderr}")
    return Contents(refusal=f"it crashed its reader, so it is damaged or too large. {_REMEDY}")


def _is_signal(code: int, *names: str) -> bool:
    return any(-code == getattr(signal, name, None) for name in names)  # Windows lacks most


def _too_slow() -> Contents:
    limit = counted(CPU_SECONDS, "second")
    return Contents(refusal=f"it takes more than {limit} to read. {_REMEDY}")


def _reset_after_fork() -> None:
    """Give a forked process a new semaphore. The threads that held the old one are not in it."""
    global _turns
    _turns = FairSemaphore(AT_ONCE)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_after_fork)
