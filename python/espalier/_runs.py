"""Training, and the list of what has been trained."""

import os
import tempfile

import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from ._display import log
from ._errors import error
from ._flags import Option, Place, flags, values
from ._frames import to_pandas
from ._model import Model
from ._program import Program


def _output_of(words: list[str]) -> bytes:
    with tempfile.TemporaryFile() as output:
        program = Program(words, output)
        try:
            try:
                failure = program.finish()
            except KeyboardInterrupt:
                # Training saves a checkpoint first. A second Ctrl-C does not wait for that.
                program.interrupt()
                program.finish()
                raise
        finally:
            program.close()
        if failure:
            raise failure
        output.seek(0)
        return output.read()


def train(family: str, *, corpus: Place | None = None, lam: float | None = None, **options: Option) -> Model:
    """Builds the dataset, trains a model and evaluates it, as `espalier train` does, and gives the model.

    `family` is tpt, treereg, rnng, plm, plm-mask, tg, pushdown, dtg or parser. `corpus` is a treebank's folder, one to
    download, or "sample". `lam` is the weight of tree planting, and 0 is the baseline. The run goes into `outputs=`.
    A second call trains nothing, and after Ctrl-C it goes on from the checkpoint.
    """
    printed = _output_of(["train", *flags({"corpus": corpus, "lam": lam, **options}), "--", family]).decode()
    scores, _, folder = printed.rstrip("\n").rpartition("\n")
    if not os.path.isdir(folder):
        raise error("nothing was trained, since --status and --help only tell. Leave them out.")
    log.info(scores)
    return Model(folder, {name: options.get(name) for name in ("device", "threads", "micro_batch_tokens")})


def runs(outputs: Place = "outputs") -> pd.DataFrame:
    """A row for each run, with its state, settings and scores, and the `folder` that `load` takes."""
    table = pyarrow.parquet.ParquetFile(pa.BufferReader(_output_of(["runs-table", "--", *values(outputs)]))).read()
    return to_pandas(table)
