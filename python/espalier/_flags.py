"""From keywords to the programs' flags."""

import os
from collections.abc import Iterable, Mapping
from typing import SupportsFloat, TypeAlias

Place: TypeAlias = str | os.PathLike[str]
Option: TypeAlias = Place | SupportsFloat | Iterable[Place | SupportsFloat] | None

# These take no value, so they are off by their absence.
BARE = {"by-word", "corrected", "json", "no-start-token", "parser-measures", "pre-split"}


def keyword(flag: str) -> str:
    return "lam" if flag == "lambda" else flag.replace("-", "_")


def written(value: object) -> str:
    """R's numbers are floats, whole or not, and so are those of a column with gaps."""
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)


def _word(value: object) -> str:
    if isinstance(value, os.PathLike) or (isinstance(value, str) and value.startswith("~/")):
        return os.path.expanduser(os.fspath(value))
    return written(value)


def values(option: Option) -> list[str]:
    if isinstance(option, Mapping) or hasattr(type(option), "columns"):
        raise TypeError(f"a keyword cannot be a {type(option).__name__}. Save it as a CSV, and give that file.")
    if isinstance(option, Iterable) and not isinstance(option, str):
        return [_word(value) for value in option]
    return [] if option is None else [_word(option)]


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
