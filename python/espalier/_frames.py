"""Users' sentences and frames on their way to the trainer, and its columns on their way back."""

import os
from collections.abc import Iterable, Mapping
from typing import Any, Protocol

import pandas as pd
import pyarrow as pa

from ._errors import error, warn


class HasColumns(Protocol):
    """A frame of pandas or polars, or an Arrow table."""

    @property
    def columns(self) -> Any: ...


def is_frame(given: object) -> bool:
    return hasattr(type(given), "columns")


def to_pandas(table: pa.Table) -> pd.DataFrame:
    """It shares the table's memory."""
    arrays = map(pd.arrays.ArrowExtensionArray, table.columns)
    return pd.DataFrame(dict(zip(table.column_names, arrays, strict=True)), copy=False)


def lines(given: object, name: str = "sentences") -> dict[str, Any]:
    """A string is its lines."""
    if isinstance(given, str):
        texts = given.replace("\r\n", "\n").replace("\r", "\n").removesuffix("\n").split("\n")
    elif isinstance(given, Iterable) and not isinstance(given, Mapping | bytes) and not is_frame(given):
        texts = given.to_pylist() if isinstance(given, pa.Array | pa.ChunkedArray) else list(given)
    else:
        advice = " Read the file first." if isinstance(given, os.PathLike) else ""
        raise TypeError(f"{name} must be a string or a list of strings, and not a {type(given).__name__}.{advice}")
    for index, text in enumerate(texts):
        if not isinstance(text, str):
            raise TypeError(f"{name}[{index}] is {text!r:.60}. Give a string, with spaces between its words.")
    return {"name": name, "lines": [without_mark(text) for text in texts]}


def without_mark(text: str) -> str:
    """Python's usual UTF-8 leaves a file's byte-order mark in its first line."""
    return text.removeprefix("\ufeff")


class Frame:
    """Any kind of frame, which is given back as that kind."""

    def __init__(self, given: Any) -> None:
        self._is_of_polars = type(given).__module__.startswith("polars") and hasattr(given, "hstack")
        if not self._is_of_polars and not isinstance(given, pd.DataFrame):
            if not hasattr(given, "__arrow_c_stream__"):
                raise TypeError(f"a {type(given).__name__} is no frame in memory. Give one of pandas, polars or Arrow.")
            given = pa.table(given)
        self._given = given
        labels = given.column_names if isinstance(given, pa.Table) else given.columns
        self.headings = [str(label) for label in labels]

    def _indices(self, names: Iterable[str]) -> list[int]:
        """Of the columns that have these names, in any case."""
        folded = {name.strip().lower() for name in names}
        return [index for index, heading in enumerate(self.headings) if heading.strip().lower() in folded]

    def first_of(self, usual: Iterable[str]) -> str:
        for name in usual:
            for index in self._indices([name]):
                return self.headings[index].strip()
        raise error(f"say which column has the text, with column=. The frame has: {', '.join(self.headings)}")

    def _cells(self, index: int, is_text: bool) -> list[str]:
        if isinstance(self._given, pd.DataFrame):
            cells = self._given.iloc[:, index]
        else:
            own = self._given.to_series(index).to_list() if self._is_of_polars else self._given[index].to_pylist()
            cells = pd.Series(own, dtype=object)
        missing = cells.isna().tolist()
        if is_text and any(missing):
            warn(
                f"{sum(missing)} cell(s) of {self.headings[index]} are missing, first in frame[{missing.index(True)}], and "
                "are read as empty. If they were words such as NA, None or null, read the file with keep_default_na=False."
            )
        return ["" if gap else without_mark(str(cell)) for cell, gap in zip(cells.tolist(), missing, strict=True)]

    def sent(self, name: str, text: Iterable[str], others: Iterable[str]) -> dict[str, Any]:
        """Only the columns that are named have cells, since the rest may be many."""
        of_text = self._indices(text)
        cells = {index: self._cells(index, index in of_text) for index in {*of_text, *self._indices(others)}}
        columns = [(heading, cells.get(index, [])) for index, heading in enumerate(self.headings)]
        return {"name": name, "lines": [], "columns": columns}

    def beside(self, added: pa.Table, without: Iterable[str]) -> Any:
        """The first column of `added` says whose row each of its own is."""
        rows, added = added[0].to_numpy(), added.remove_column(0)
        kept = sorted(set(range(len(self.headings))) - set(self._indices(without)))
        if taken := [self.headings[index] for index in kept if self.headings[index] in added.column_names]:
            raise error(f"the frame has a column {taken[0]} already, and the result adds one. Rename yours.")
        if isinstance(self._given, pd.DataFrame):
            frame = self._given.iloc[rows, kept].copy(deep=False)
            for name, cells in to_pandas(added).items():
                frame[name] = cells.array
            return frame
        if self._is_of_polars:
            own = self._given[rows].drop([name for index, name in enumerate(self.headings) if index not in kept])
            return own.hstack(type(own)(added)) if kept else type(own)(added)
        own = self._given.select(kept).take(rows)
        return pa.table([*own.columns, *added.columns], names=[*own.column_names, *added.column_names])
