"""The programs' errors and warnings, as Python's."""

import inspect
import re
import warnings
from collections.abc import Iterable

from ._flags import keyword


class EspalierError(Exception):
    """Its message is the one that the command line gives."""


class EspalierWarning(UserWarning):
    """A result may not be what was meant."""


def error(message: str, notes: Iterable[str] = ()) -> EspalierError:
    """A traceback shows the notes below the message."""
    raised, notes = EspalierError(message), list(notes)
    known = re.sub("unexpected argument '[^']*'", "", message)
    if flags := dict.fromkeys(re.findall(r"(?<![^\s('])--([a-z][a-z-]*)", known)):
        notes.append("In Python, " + ", ".join(f"--{flag} is {keyword(flag)}=" for flag in flags) + ".")
    if notes:
        raised.__dict__["__notes__"] = notes
    return raised


def warn(message: str) -> None:
    """The warning points at the user's own line."""
    level, frame = 1, inspect.currentframe()
    while frame and frame.f_globals.get("__package__") == __package__:
        level, frame = level + 1, frame.f_back
    warnings.warn(message, EspalierWarning, stacklevel=level)
