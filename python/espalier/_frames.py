"""Users' sentences and frames on their way to the trainer, and its columns on their way back."""

import os
from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any, Protocol

import pandas as pd
import pyarrow as pa

from ._errors import error, warn
from ._flags import written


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
        if "." in given and os.path.isfile(given):
            warn(
                f"{given!r} is taken as the text itself, and not as the file of that name. Read the file first, or for annotate give a Path."
            )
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


def with_index_of(sentences: object, frame: pd.DataFrame) -> pd.DataFrame:
    """So that a result's column can be assigned to the frame that a series came from."""
    if isinstance(sentences, pd.Series):
        frame.index = sentences.index[frame["sentence_id"].to_numpy(dtype=int) - 1]
    return frame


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

    def _indices(self, names: Iterable[str]) -> set[int]:
        """Of the columns that have these names, or else have them in another case."""
        headings, found = [heading.strip() for heading in self.headings], set[int]()
        for name in map(str.strip, names):
            exact = {index for index, own in enumerate(headings) if own == name}
            found |= exact or {index for index, own in enumerate(headings) if own.lower() == name.lower()}
            if not exact and isinstance(self._given, pd.DataFrame) and name in self._given.index.names:
                raise error(f"{name} is in the frame's index, and is no column. Give frame.reset_index().")
        return found

    def _column(self, index: int) -> "pd.Series[Any]":
        if isinstance(self._given, pd.DataFrame):
            return self._given.iloc[:, index]
        own = self._given.to_series(index).to_list() if self._is_of_polars else self._given[index].to_pylist()
        return pd.Series(own, dtype=object)

    def text_column(self, usual: Iterable[Iterable[str]], others: Iterable[str]) -> str:
        """Of the first group of `usual` names that has any: the only one with words, and not numbers, that no other keyword names."""
        taken = self._indices(others)
        for names in usual:
            found = [
                self.headings[index].strip()
                for index, heading in enumerate(self.headings)
                if heading.strip().lower() in names and index not in taken and _has_words(self._column(index))
            ]
            if len(found) == 1:
                return found[0]
            elif found:
                break
        raise error(f"say which column has the text, with column=. The frame has: {', '.join(self.headings)}")

    def _cells(self, index: int, is_text: bool, warns: bool) -> list[str]:
        column, heading = self._column(index), self.headings[index]
        cells, missing = column.tolist(), column.isna().tolist()
        for row, cell in enumerate(cells if is_text else []):
            if not missing[row] and (isinstance(cell, bool) or not isinstance(cell, str | Real)):
                raise TypeError(
                    f"frame[{row}] has {cell!r:.60} in {heading}. Give a string, with spaces between its words."
                )
        if warns and any(missing):
            warn(
                f"{sum(missing)} cell(s) of {heading} are missing, first in frame[{missing.index(True)}], and are read as "
                "empty. If they were words such as NA, None or null, read the file with keep_default_na=False."
            )
        return ["" if gap else without_mark(written(cell)) for cell, gap in zip(cells, missing, strict=True)]

    def sent(self, column: Iterable[str], regions: Iterable[str], others: Iterable[str] | None) -> dict[str, Any]:
        """Only the columns that are named have cells, since the rest may be many. `others` is None for all."""
        of_column, of_regions = self._indices(column), self._indices(regions)
        of_text, rest = of_column | of_regions, range(len(self.headings)) if others is None else self._indices(others)
        # A region may well be empty.
        cells = {index: self._cells(index, index in of_text, index in of_column) for index in of_text.union(rest)}
        columns = [(heading, cells.get(index, [])) for index, heading in enumerate(self.headings)]
        return {"name": "frame", "lines": [], "columns": columns}

    def beside(self, added: pa.Table, without: Iterable[str]) -> Any:
        """The first column of `added` says whose row each of its own is."""
        rows, added = added[0].to_numpy(), added.remove_column(0)
        kept = sorted(set(range(len(self.headings))) - self._indices(without))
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
        own = self._given.select(kept)
        columns = [_rows_of(column, rows) for column in own.columns]
        return pa.table([*columns, *added.columns], names=[*own.column_names, *added.column_names])


def _has_words(column: "pd.Series[Any]") -> bool:
    return column.empty or any(isinstance(cell, str) and any(map(str.isalpha, cell)) for cell in column)


def _rows_of(column: pa.ChunkedArray, rows: Any) -> pa.ChunkedArray:
    """Arrow cannot take rows of the string views that polars gives it."""
    is_of_views = pa.types.is_string_view(column.type)
    return column.cast(pa.large_string()).take(rows).cast(column.type) if is_of_views else column.take(rows)
