"""The programs' messages and progress, in a terminal or a notebook."""

import logging
import sys
import warnings
from typing import Any

with warnings.catch_warnings():
    # Without ipywidgets a notebook gets a bar of text, which needs no apology.
    warnings.simplefilter("ignore")
    from tqdm.auto import tqdm


class _AboveTheBars(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        tqdm.write(self.format(record), file=sys.stderr)


log = logging.getLogger("espalier")
log.addHandler(_AboveTheBars())
log.setLevel(log.level or logging.INFO)
log.propagate = False


class Bars:
    def __init__(self) -> None:
        self._open: dict[str, tqdm[Any]] = {}

    def update(self, news: dict[str, Any]) -> None:
        """`news` is the programs' event of progress."""
        if not log.isEnabledFor(logging.INFO):
            return
        if news["bar"] not in self._open:
            is_watched = "ipykernel" in sys.modules or sys.stderr.isatty()
            self._open[news["bar"]] = tqdm(
                desc=news["unit"],
                total=news["total"],
                initial=news["done"],
                unit="",
                unit_scale=news["unit"] == "byte",
                mininterval=0.1 if is_watched else 15,
                leave=False,
            )
        bar = self._open[news["bar"]]
        bar.set_postfix_str(news["details"].strip(), refresh=False)
        bar.update(news["done"] - bar.n)
        if news["is_over"]:
            self._open.pop(news["bar"]).close()

    def close(self) -> None:
        while self._open:
            self._open.popitem()[1].close()
