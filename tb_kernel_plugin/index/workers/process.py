"""A worker process that runs functions for its parent, and ends with it.

``multiprocessing`` would import the parent's ``__main__`` again, which repeats a script that has
no guard and costs each worker TensorBoard's start. So this is a plain subprocess that exchanges
pickles over its standard streams.
"""

import contextlib
import gc
import importlib
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from typing import IO, Any

import cloudpickle

_BOOTSTRAP = f"import sys; sys.path[:] = sys.argv[3:]; from {__name__} import serve; serve()"
_READY = b"tb-kernel worker ready\n"
_SINGLE_THREADED = dict.fromkeys(
    ["OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"], "1"
)
# Freed arrays are reused, not returned to the system and faulted in again a page at a time.
_REUSE_MEMORY = {
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(128 << 20),
    "ARROW_DEFAULT_MEMORY_POOL": "system",
}
_OBJECTS_PER_COLLECTION = 100_000
"""Indexing makes few cycles, and Python's default looks for them every 700 objects."""
_PIPE_BYTES = 1 << 20
_PARENT_POLL_SECONDS = 0.2

Report = Callable[[Any], None]


class WorkerLostError(Exception):
    """The process ended before it answered."""


class Worker:
    def __init__(self, module: str = __name__) -> None:
        """The process imports ``module`` before it is called."""
        self._ready = False
        self._process = subprocess.Popen(
            [sys.executable, "-c", _BOOTSTRAP, str(os.getpid()), module, *map(str, sys.path)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={**_REUSE_MEMORY, **os.environ, **_SINGLE_THREADED},
            start_new_session=True,  # Ctrl-C is for the parent, which then stops its workers.
        )
        assert self._process.stdin and self._process.stdout
        self._requests, self._replies = self._process.stdin, self._process.stdout
        _widen(self._requests)
        _widen(self._replies)

    def call(
        self, function: Callable[..., Any], *arguments: Any, report: Report | None = None
    ) -> Any:
        """Run ``function(*arguments)`` in the worker; return its result or raise its exception.

        With ``report``, the function is given one more argument: a function that calls it.
        """
        try:
            _send(self._requests, (function, arguments, report is not None))
            self._await_ready()
            kind, value = pickle.load(self._replies)
            while report and kind == "report":
                report(value)
                kind, value = pickle.load(self._replies)
        except (OSError, EOFError, ValueError, pickle.UnpicklingError) as error:
            raise WorkerLostError(self._cause_of_loss()) from error
        if kind == "raised":
            raise value
        return value

    def stop(self) -> None:
        """End the process now, busy or not. Any thread may call this."""
        self._process.kill()
        self._process.wait()
        for pipe in (self._requests, self._replies):
            with contextlib.suppress(OSError, ValueError):
                pipe.close()

    def _await_ready(self) -> None:
        while not self._ready:
            line = self._replies.readline()  # Python's start-up hooks may have printed first.
            if not line:
                raise EOFError
            self._ready = line.endswith(_READY)

    def _cause_of_loss(self) -> str:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(timeout=5)
        self.stop()
        code = self._process.returncode
        if code >= 0:
            return f"a worker process exited with status {code}"
        if -code == signal.SIGKILL:
            return "a worker process was killed, perhaps for lack of memory"
        return f"a worker process ended on signal {-code} ({signal.strsignal(-code)})"


def serve() -> None:
    """The worker's main loop."""
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    # From here on, nothing that reads or prints can touch the two pipes.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    threading.Thread(target=_exit_with_parent, args=[int(sys.argv[1])], daemon=True).start()
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    importlib.import_module(sys.argv[2])
    with contextlib.suppress(BrokenPipeError):
        replies.write(_READY)
        while requests.peek(1):
            _answer(requests, replies)
    os._exit(0)


def _answer(requests: IO[bytes], replies: IO[bytes]) -> None:
    try:
        function, arguments, reports = pickle.load(requests)
        if reports:
            arguments = (*arguments, lambda value: _send(replies, ("report", value)))
        reply = "returned", function(*arguments)
    except Exception as error:
        reply = "raised", _portable(error)
    _send(replies, reply)


def _portable(error: Exception) -> Exception:
    try:
        pickle.loads(pickle.dumps(error))
    except Exception:
        return RuntimeError(f"{type(error).__name__}: {error}")
    return error


def _send(pipe: IO[bytes], message: object) -> None:
    cloudpickle.dump(message, pipe)  # Users' formulas may be lambdas, or live in a notebook.
    pipe.flush()


def _exit_with_parent(parent: int) -> None:
    # An orphan is adopted, so its parent's id changes. Windows has no such rule: there a worker
    # ends when it next uses its closed pipes.
    while sys.platform == "win32" or os.getppid() == parent:
        time.sleep(_PARENT_POLL_SECONDS)
    os._exit(1)


def _widen(pipe: IO[bytes]) -> None:
    """Chunks are megabytes long, and a pipe's default 64 kB costs a context switch each."""
    if sys.platform == "linux":
        import fcntl

        with contextlib.suppress(OSError):
            fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
