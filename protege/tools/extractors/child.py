"""The child process's script. It reads one request, sets its own limits, answers and exits."""

import logging
import os
import pickle
import signal
import sys
import time
import warnings
from contextlib import suppress
from pathlib import Path
from threading import Thread
from types import ModuleType

_WATCH_SECONDS = 0.1


def main() -> None:
    _skip_package_imports()
    from protege.core.extraction.messages import OUT_OF_MEMORY, OUT_OF_TIME, Request
    from protege.tools.extractors import formats

    request: Request = pickle.load(sys.stdin.buffer)
    answers, heartbeat = _silence_libraries()
    watched = (heartbeat, request.cpu_seconds, OUT_OF_TIME)
    Thread(target=_watchdog, args=watched, daemon=True).start()
    _set_limits(request.cpu_seconds, request.memory_bytes)
    try:
        if request.as_document:
            contents = formats.read_document(request.content)
        else:
            contents = formats.read(
                request.label, request.content, sees=request.sees, path=request.path
            )
        answer = contents.to_bytes()
    except MemoryError:
        os._exit(OUT_OF_MEMORY)
    with os.fdopen(answers, "wb") as stream:
        stream.write(answer)
    os._exit(0)  # freeing a large document object by object takes time


def _skip_package_imports() -> None:
    """Make Protege's modules importable without the `__init__.py` files that import all of it."""
    tools = Path(__file__).parents[1]
    for name, folder in (("protege", tools.parent), ("protege.tools", tools)):
        sys.modules[name] = package = ModuleType(name)
        package.__path__ = [str(folder)]
    # openpyxl imports NumPy if the app has it, and its buffers would use up the memory limit.
    sys.modules["numpy"] = None  # type: ignore[assignment]


def _silence_libraries() -> tuple[int, int]:
    """Discard what libraries print, which may quote the file. Return the worker's two pipes."""
    logging.disable()
    warnings.simplefilter("ignore")
    pipes, devnull = (os.dup(1), os.dup(2)), os.open(os.devnull, os.O_WRONLY)
    os.dup2(devnull, 1)
    os.dup2(devnull, 2)
    return pipes


def _watchdog(heartbeat: int, cpu_seconds: int, exit_code: int) -> None:
    """Exit when the CPU time is used up, or when a heartbeat fails because the worker is gone."""
    with suppress(OSError):
        while time.process_time() < cpu_seconds:
            os.write(heartbeat, b" ")
            time.sleep(_WATCH_SECONDS)
    os._exit(exit_code)


def _set_limits(cpu_seconds: int, memory_bytes: int) -> None:
    """Have the kernel enforce the limits, which it can do even while C code holds the GIL."""
    if sys.platform == "win32":
        return
    import resource

    signal.signal(signal.SIGXCPU, signal.SIG_DFL)
    limits = {
        resource.RLIMIT_CORE: 0,  # a core dump would hold the file
        resource.RLIMIT_CPU: cpu_seconds,
        resource.RLIMIT_AS: memory_bytes,
    }
    if sys.platform == "darwin":  # macOS starts each process with gigabytes of address space
        del limits[resource.RLIMIT_AS]
    for kind, limit in limits.items():
        with suppress(ValueError):  # the process is already under a lower limit
            resource.setrlimit(kind, (limit, resource.getrlimit(kind)[1]))


if __name__ == "__main__":
    main()
