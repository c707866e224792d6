"""What a notebook shows of trees and attention."""

import base64
import os
from dataclasses import dataclass
from pathlib import Path

import pandas as pd


@dataclass(frozen=True, repr=False)
class Picture:
    """A picture of `espalier draw`. A notebook shows it."""

    svg: str

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes it as an SVG file."""
        if Path(path).suffix.lower() != ".svg":
            raise ValueError(f"the picture is SVG. End {os.fspath(path)} in .svg.")
        Path(path).expanduser().write_text(self.svg, encoding="utf-8")

    def __repr__(self) -> str:
        return "<espalier.Picture: a notebook shows it, and .save('picture.svg') writes it>"

    def _repr_svg_(self) -> str:
        return self.svg


class Trees(pd.DataFrame):
    """A frame that a notebook shows below its first trees. What is derived from it is a plain frame."""

    _pictures: tuple[str, ...] = ()

    def _repr_html_(self) -> str:
        # As images, their style cannot reach the rest of the page.
        encoded = (base64.b64encode(svg.encode()).decode() for svg in self._pictures)
        images = "".join(f'<div><img alt="A tree" src="data:image/svg+xml;base64,{own}"></div>' for own in encoded)
        return images + (pd.DataFrame(self)._repr_html_() or "")  # type: ignore[operator]


def with_pictures(frame: pd.DataFrame, pictures: list[str]) -> pd.DataFrame:
    trees = Trees(frame)
    trees._pictures = tuple(pictures)
    return trees
