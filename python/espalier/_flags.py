"""From keywords to the programs' flags."""

import os
from collections.abc import Iterable, Mapping
from typing import TypeAlias

Place: TypeAlias = str | os.PathLike[str]
Option: TypeAlias = Place | float | Iterable[Place | float] | None

# These take no value, so they are off by their absence.
BARE = {"by-word", "corrected", "json", "no-start-token", "parser-measures", "pre-split"}


def keyword(flag: str) -> str:
    return "lam" if flag == "lambda" else flag.replace("-", "_")


def _text(value: object) -> str:
    if isinstance(value, os.PathLike) or (isinstance(value, str) and value.startswith("~/")):
        return os.path.expanduser(os.fspath(value))
    # R's numbers are floats, whole or not.
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)


def values(option: Option) -> list[str]:
    if option is None:
        return []
    if isinstance(option, Iterable) and not isinstance(option, str):
        return [_text(value) for value in option]
    return [_text(option)]


def flags(options: Mapping[str, Option]) -> list[str]:
    """A list repeats its flag, and None leaves it out."""
    words = []
    for name, option in options.items():
        flag = "lambda" if name == "lam" else name.rstrip("_").replace("_", "-")
        # NumPy's booleans are no bool, and are written as one.
        if isinstance(option, str) or str(option) not in ("True", "False"):
            words += [f"--{flag}={value}" for value in values(option)]
        elif option:
            words.append(f"--{flag}")
        elif flag not in BARE:
            words.append(f"--{flag}=false")
    return words
