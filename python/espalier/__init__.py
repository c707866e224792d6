"""Language models along syntax trees: surprisals, parses, evaluation and training.

    import espalier
    model = espalier.load("gpt2")
    model.surprisal(["The keys are here."])

Each keyword is a flag of the program `espalier`, with underscores: `word_beam=5` is `--word-beam 5`.
"""

from importlib.metadata import version as _version

from ._errors import EspalierError, EspalierWarning
from ._model import Model, load
from ._pictures import Picture
from ._runs import runs, train

__all__ = ["EspalierError", "EspalierWarning", "Model", "Picture", "load", "runs", "train"]
__version__ = _version("espalier")
