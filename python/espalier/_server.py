"""The trainer process that keeps a model loaded. It is started again after an interruption."""

import json
import os
import threading
import weakref
from typing import Any, NamedTuple

import pyarrow as pa

from ._errors import EspalierError
from ._program import Program


class Reply(NamedTuple):
    table: pa.Table
    pictures: list[str]
    # The model's own time, for `make bench`.
    seconds: float | None


class Server:
    def __init__(self, words: list[str]) -> None:
        self._words = words
        self._program: Program | None = None
        self.turn = threading.RLock()
        _servers.add(self)

    def __reduce__(self) -> tuple[type["Server"], tuple[list[str]]]:
        return Server, (self._words,)

    def start(self) -> Program:
        if self._program is None or not self._program.is_open:
            self._program = Program(["serve", *self._words])
            try:
                if isinstance(ready := _exchange(self._program, b""), EspalierError):
                    raise ready
            except BaseException:
                self.close()
                raise
        return self._program

    def close(self) -> None:
        if self._program is not None:
            self._program.close()

    def ask(self, command: str, flags: list[str], arguments: list[str], given: dict[str, Any]) -> Reply:
        request = {"command": command, "folder": os.getcwd(), "flags": flags, "arguments": arguments, "input": given}
        line = json.dumps(request, ensure_ascii=False).encode() + b"\n"
        with self.turn:
            try:
                reply = _exchange(self.start(), line)
            except BaseException:
                # libtorch cannot be stopped in the middle of its work, and the answer would be taken for the next one's.
                self.close()
                raise
        if isinstance(reply, EspalierError):
            raise reply
        return reply


def _exchange(program: Program, request: bytes) -> Reply | EspalierError:
    """An error that is given, and not raised, leaves the program as it was."""
    program.write(request)
    answer = program.answer()
    if answer is None:
        raise program.finish() or program.death()
    if isinstance(answer, EspalierError):
        return answer
    stream = program.read(answer["bytes"])
    return Reply(
        pa.ipc.open_stream(stream).read_all() if stream else pa.table({}), answer["pictures"], answer["seconds"]
    )


def _free_the_turns() -> None:
    """A forked Python lacks the thread that may have held one."""
    for server in _servers:
        server.turn = threading.RLock()


_servers: weakref.WeakSet[Server] = weakref.WeakSet()
os.register_at_fork(after_in_child=_free_the_turns)
