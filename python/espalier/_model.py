"""A loaded model, and all that it can be asked."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias, TypeVar, final, overload

import pandas as pd

from ._errors import error
from ._flags import Option, Place, flags, values
from ._frames import Frame, HasColumns, is_frame, lines, to_pandas, with_index_of
from ._pictures import Picture, with_pictures
from ._server import Reply, Server

Sentences: TypeAlias = str | Iterable[str]
GivesPandas: TypeAlias = "str | Sequence[str] | pd.Series[Any] | pd.DataFrame"
AnyFrame = TypeVar("AnyFrame", bound=HasColumns)

# The keywords that say how a frame's rows make sentences.
OF_SENTENCES = ("sentence_column", "position_column", "text_column", "regions", "rows")


def _named(options: Mapping[str, Option], *keywords: str) -> list[str]:
    return [part for key in keywords for value in values(options.get(key)) for part in value.split(",")]


def _other_columns(options: Mapping[str, Option]) -> list[str]:
    return _named(options, "document_column", "sentence_column", "position_column", "text_column")


@final
class Model:
    """A model that a trainer process keeps loaded. `espalier.load` and `espalier.train` give one."""

    def __init__(self, name: Place, options: Mapping[str, Option]) -> None:
        if not isinstance(name, str | os.PathLike):
            raise TypeError(f"a model is one name or folder, and not a {type(name).__name__}.")
        [name] = values(name)
        self.name: str = os.path.abspath(name) if os.path.exists(name) else name
        """The folder's whole path, or the name on the hub."""
        self._server = Server([*flags(options), "--", self.name])

    def __repr__(self) -> str:
        return f"espalier.load({self.name!r})"

    def __fspath__(self) -> str:
        """So that it can stand for its folder, as in `parser=` and `init=`."""
        return self.name

    def __enter__(self) -> "Model":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Frees the model's memory. A later call loads it again."""
        with self._server.turn:
            self._server.close()

    def _ask(self, command: str, options: Mapping[str, Option], given: dict[str, Any], *arguments: str) -> Reply:
        return self._server.ask(command, flags(options), list(arguments), given)

    def _beside(self, frame: Frame, options: Mapping[str, Option]) -> Any:
        # Where nothing says what the rows are, the trainer looks at all columns for signs of regions.
        others = _other_columns(options) if _named(options, *OF_SENTENCES) else None
        regions = _named(options, "regions")
        sent = frame.sent(values(options.get("column")), regions, others)
        return frame.beside(self._ask("surprisal", options, sent).table, without=regions)

    @overload
    def surprisal(self, text: GivesPandas, **options: Option) -> pd.DataFrame: ...
    @overload
    def surprisal(self, text: AnyFrame, **options: Option) -> AnyFrame: ...
    @overload
    def surprisal(self, text: Iterable[str], **options: Option) -> pd.DataFrame: ...
    def surprisal(self, text: Sentences | HasColumns, **options: Option) -> Any:
        """Each word's surprisal in bits, with its `pieces` and whether it is `unknown` to the model.

        Sentences give a row for each word between spaces: `sentence_id`, `token_id`, `token`, and those three.
        A frame comes back as its own kind, with its columns and order, and those three beside them.

        `column=` has a frame's text, by default `word`, `token`, `text` or `sentence`. `sentence_column=`,
        `position_column=` and `document_column=` say how its rows make sentences. `corrected=True` applies the
        word-boundary correction, and `context="document"` carries the context on. `espalier surprisal --help` has the rest.
        """
        if not is_frame(text):
            return to_pandas(self._ask("surprisal", options, lines(text)).table)
        frame, options = Frame(text), {name: option for name, option in options.items() if option is not None}
        if options.keys().isdisjoint(OF_SENTENCES) and {"sentence_id", "token_id"} <= set(frame.headings):
            options |= {"sentence_column": "sentence_id", "position_column": "token_id"}
        if options.keys().isdisjoint(["regions", "column"]):
            # Beside rows that are parts of a sentence, a column `sentence` has the whole of it.
            last = ["text", "sentence"] if options.keys().isdisjoint(OF_SENTENCES) else ["text"]
            options["column"] = frame.text_column([["word", "token"], last], _other_columns(options))
        return self._beside(frame, options)

    @overload
    def score(self, sentences: GivesPandas, **options: Option) -> pd.DataFrame: ...
    @overload
    def score(self, sentences: AnyFrame, **options: Option) -> AnyFrame: ...
    @overload
    def score(self, sentences: Iterable[str], **options: Option) -> pd.DataFrame: ...
    def score(self, sentences: Sentences | HasColumns, **options: Option) -> Any:
        """A row for each sentence, whose `surprisal` is the sum of its words', in bits. Lower is likelier.

        A frame has its sentences in `column=`, by default `sentence` or `text`, and comes back as from `surprisal`.
        `corrected=`, `context=`, `prefix=` and the search's keywords are as there.
        """
        if not is_frame(sentences):
            return with_index_of(sentences, to_pandas(self._ask("score", options, lines(sentences)).table))
        if _named(options, "position_column", "text_column", "regions", "rows"):
            raise error("to score, each row is a whole sentence. For rows of words or regions, use surprisal.")
        frame = Frame(sentences)
        column = options.get("column") or frame.text_column([["sentence", "text"]], _other_columns(options))
        return self._beside(frame, {**options, "rows": "sentences", "column": column})

    def parse(self, sentences: Sentences, **options: Option) -> pd.DataFrame:
        """A row for each sentence, with its best `tree` in brackets or CoNLL-U. A notebook draws the first ten.

        It needs a parser, a model that generates trees, or TreeReg. `best=5` gives a generating model's five likeliest.
        """
        reply = self._ask("parse", options, lines(sentences))
        return with_pictures(with_index_of(sentences, to_pandas(reply.table)), reply.pictures)

    def annotate(
        self, text: Sentences | os.PathLike[str] | Iterable[os.PathLike[str]], **options: Option
    ) -> pd.DataFrame:
        """A parser splits running text into sentences and words, and gives a row for each word, with its place in the tree.

        `text` is a string, a list of paragraphs, or the `pathlib.Path` of a file or folder. A notebook draws the first trees.
        """
        parts = [text] if isinstance(text, str | os.PathLike) else text
        parts = list(parts) if isinstance(parts, Iterable) and not is_frame(parts) else parts
        if isinstance(parts, list) and parts and all(isinstance(part, os.PathLike) for part in parts):
            reply = self._ask("annotate", options, lines([]), *values(parts))
        elif isinstance(text, str):
            reply = self._ask("annotate", options, lines(text, "text"))
        else:
            given = lines(parts, "text")
            given["lines"] = [" ".join(paragraph.splitlines()) for paragraph in given["lines"]]
            reply = self._ask(
                "annotate", {"layout": None if options.get("pre_split") else "paragraphs", **options}, given
            )
        return with_pictures(to_pandas(reply.table), reply.pictures)

    def draw(self, sentence: str, **options: Option) -> Picture:
        """The model's parse of a sentence, or its planted attention. `tree=` or `parser=` adds a tree and its teacher."""
        if not isinstance(sentence, str):
            raise TypeError(f"draw takes one sentence as a string, and not a {type(sentence).__name__}.")
        return Picture(self._ask("draw", options, lines([]), sentence).pictures[0])

    def evaluate(
        self, *, syntaxgym: Place | None = None, pairs: Place | Iterable[Place] | None = None, **options: Option
    ) -> pd.DataFrame:
        """A row for each score on these suites and minimal pairs, or with neither, on a run's dev split.

        The columns are `measure`, `level`, `name`, `value`, the 95% interval's `low` and `high`, `chance` and `notes`.
        The rows whose `level` is `all` are the headline scores. A run keeps its results, for the report.
        """
        return to_pandas(self._ask("evaluate", {"syntaxgym": syntaxgym, "pairs": pairs, **options}, lines([])).table)


def load(model: Place, **options: Option) -> Model:
    """Loads a run folder of any family, a Transformers folder, or a model of the hub such as "gpt2".

    The keywords are `revision`, `device`, `precision`, `threads` and `micro_batch_tokens`.
    """
    loaded = Model(model, options)
    loaded._server.start()
    return loaded
