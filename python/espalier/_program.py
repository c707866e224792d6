"""One running `espalier`, whose events are heard, and which ends no later than Python."""

import contextlib
import functools
import json
import os
import select
import signal
import subprocess
import sys
import weakref
from collections import deque
from importlib import metadata
from typing import IO, Any, cast

from ._display import Bars, log
from ._errors import EspalierError, error, warn

MARK = b"\x1e"
# How long silence lasts before the process is looked at.
PATIENCE_MS = 250


@functools.cache
def _driver() -> str:
    """The one of this very installation, which need not be on the PATH."""
    for file in metadata.files("espalier") or []:
        if file.parts[-2:] == ("bin", "espalier") and os.path.isfile(file.locate()):
            return os.path.normpath(file.locate())
    raise EspalierError("the package lacks its programs. Install the wheel again, in a virtual environment.")


def _kill_group(process: subprocess.Popen[bytes]) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)


def _kill(process: subprocess.Popen[bytes]) -> None:
    # Once it has been waited for, its number may be another's.
    if process.returncode is None:
        _kill_group(process)
        process.wait()
    _close_pipes(process)


def _close_pipes(process: subprocess.Popen[bytes]) -> None:
    for pipe in filter(None, (process.stdin, process.stdout, process.stderr)):
        pipe.close()


class Program:
    def __init__(self, words: list[str], output: IO[bytes] | None = None) -> None:
        """Standard output goes to `output`, or else waits for `read`."""
        # In a session of its own it does not hear the terminal's Ctrl-C. It ends when its standard input is closed.
        self._process = subprocess.Popen(
            [_driver(), *words],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=output or subprocess.PIPE,
            stderr=subprocess.PIPE,
            env={**os.environ, "ESPALIER_EVENTS": "1", "ESPALIER_PYTHON": sys.executable or ""},
            start_new_session=True,
        )
        self._input, self._errors = cast(IO[bytes], self._process.stdin), cast(IO[bytes], self._process.stderr)
        self._unread, self._bars = bytearray(), Bars()
        # What is no event comes from pip, a library or a refused command line.
        self._remarks: deque[str] = deque(maxlen=20)
        self._ending = weakref.finalize(self, _kill, self._process)
        _running.add(self)

    @property
    def is_open(self) -> bool:
        return self._ending.alive

    def close(self) -> None:
        self._ending()
        self._bars.close()

    def interrupt(self) -> None:
        self._process.send_signal(signal.SIGINT)

    def write(self, request: bytes) -> None:
        rest = memoryview(request)
        # A program that has died is found out by listening to it.
        with contextlib.suppress(BrokenPipeError):
            while rest:
                rest = rest[self._input.write(rest) :]

    def read(self, size: int) -> bytes:
        parts = []
        while size > 0:
            parts.append(cast(IO[bytes], self._process.stdout).read(min(size, 1 << 20)))
            if not parts[-1]:
                raise self.finish() or self.death()
            size -= len(parts[-1])
        return b"".join(parts)

    def _end_any_orphans(self) -> None:
        """What a killed program has started would go on, and hold the pipe open."""
        if self._process.returncode is None and self._process.poll() is not None:
            _kill_group(self._process)

    def _line(self) -> bytes | None:
        """None once the program has ended."""
        searched = 0
        while (end := self._unread.find(b"\n", searched)) < 0:
            searched, news = len(self._unread), select.poll()
            news.register(self._errors, select.POLLIN)
            self._end_any_orphans()
            if news.poll(PATIENCE_MS):
                if not (more := self._errors.read(1 << 16)):
                    return None
                self._unread += more
        line = bytes(self._unread[:end])
        del self._unread[: end + 1]
        return line

    def answer(self) -> dict[str, Any] | EspalierError | None:
        """Shows what the program says, up to its next reply or error. None is its end."""
        while (line := self._line()) is not None:
            remark, _, text = line.partition(MARK)
            if remark.strip():
                self._remarks.append(remark.decode(errors="replace").rstrip())
            event: dict[str, Any] = json.loads(text) if text else {"event": None}
            if event["event"] == "reply":
                return event
            elif event["event"] == "progress":
                self._bars.update(event)
            elif event["event"] == "message" and event["level"] == "ERROR":
                notes = list(self._remarks)
                self._remarks.clear()
                return error(event["text"], notes)
            elif event["event"] == "message":
                (warn if event["level"] == "WARN" else log.info)(event["text"])
        return None

    def finish(self) -> EspalierError | None:
        """Hears the program to its end, and gives its error."""
        first = None
        while (answer := self.answer()) is not None:
            first = first or (answer if isinstance(answer, EspalierError) else None)
        status = self._process.wait()
        self.close()
        return first or (self.death() if status != 0 else None)

    def death(self) -> EspalierError:
        """Of a program that has ended with no error of its own."""
        status, said = self._process.returncode, list(self._remarks)
        if said and said[0].startswith("error: "):
            complaint = "\n".join(said).removeprefix("error: ")
            return error(complaint.split("\nUsage:")[0].split("\nFor more information")[0])
        if status < 0:
            cause = f"signal {-status} ({signal.strsignal(-status)})"
            return error(f"the trainer was ended by {cause}. If memory ran out, lower --micro-batch-tokens.", said)
        return error(f"the trainer ended with status {status}.", said)

    def disown(self) -> None:
        """In a forked Python, whose copies of the pipes would keep the parent's program alive."""
        if self._ending.detach():
            _close_pipes(self._process)
            self._process.returncode = 0


def _disown_all() -> None:
    for program in _running:
        program.disown()


_running: weakref.WeakSet[Program] = weakref.WeakSet()
os.register_at_fork(after_in_child=_disown_all)
