"""Mistakes become exceptions, and leave the model loaded."""

import re
from pathlib import Path

import pandas as pd
import polars as pl
import pytest

import espalier


def test_the_message_is_the_commands(planted, command):
    for call, words in [
        (lambda: planted.surprisal("a", beam=3), ["surprisal", planted.name, "--beam=3"]),
        (lambda: planted.parse("a"), ["parse", planted.name]),
        (lambda: espalier.load("./missing"), ["surprisal", "./missing"]),
        (lambda: espalier.train("tpt", corpus="./missing"), ["train", "tpt", "--corpus=./missing"]),
    ]:
        with pytest.raises(espalier.EspalierError) as caught:
            call()
        assert command(*words).stderr.endswith(f"error: {caught.value}\n")


WORDS = pd.DataFrame({"item": [1, 1], "zone": [1, "x"], "word": ["a", "b"]})


@pytest.mark.parametrize(
    ("call", "said"),
    [
        (lambda model: model.surprisal(WORDS, position_column="zone"), 'frame[1]: the position is "x"'),
        (lambda model: model.surprisal(WORDS, column="wort"), "no column wort. Its header names: item, zone, word"),
        (lambda model: model.surprisal(WORDS), "nothing says which words make a sentence"),
        (lambda model: model.surprisal(WORDS[["item"]]), "say which column has the text"),
        (lambda model: model.surprisal(WORDS.assign(pieces=1), rows="words"), "a column pieces already"),
        (lambda model: model.surprisal(WORDS.assign(text=1), regions="word"), "a column text already"),
        (lambda model: model.surprisal(["a"], column="word"), "sentences have no columns"),
        (lambda model: model.surprisal(["a"], corected=True), "'--corected' found. Did you mean --corrected?"),
        (lambda model: model.surprisal(WORDS.set_index("item"), sentence_column="item"), "reset_index"),
        (lambda model: model.score(WORDS, position_column="zone"), "use surprisal"),
        (lambda model: espalier.train("tpt", corpus="sample", tokenizer="words", status=True), "nothing was trained"),
        (lambda model: model.surprisal(["a"], device="cpu"), "Give it to espalier.load"),
        (lambda model: model.surprisal(["a"], out="a.tsv"), "for the command line"),
        (lambda model: model.surprisal(["a"], help=True), "for the command line"),
        (lambda model: model.annotate("a"), "is no parser"),
        (lambda model: model.evaluate(pairs="missing.csv"), "missing.csv"),
        (lambda model: espalier.load(model.name, nproc=2), "one process"),
        (lambda model: espalier.load(model.name, beam=2), "unexpected argument '--beam'"),
        (lambda model: espalier.train("tbt"), "invalid value 'tbt'"),
        (lambda model: espalier.train("tpt", lam=-1), "invalid value '-1' for '--lambda"),
    ],
)
def test_a_mistake_is_named_and_the_same_process_goes_on(llama, call, said):
    expected, process = llama.surprisal("a b"), llama._server.start()
    with pytest.raises(espalier.EspalierError, match=re.escape(said)):
        call(llama)
    pd.testing.assert_frame_equal(llama.surprisal("a b"), expected)
    assert llama._server.start() is process


def test_a_flag_in_a_message_is_also_named_as_a_keyword(llama):
    with pytest.raises(espalier.EspalierError) as caught:
        llama.surprisal(WORDS)
    assert "--sentence-column is sentence_column=" in caught.value.__notes__[-1]


def test_a_sentence_that_fails_is_named_by_its_index(dtg, parser):
    for call in (dtg.surprisal, dtg.score, dtg.parse):
        with pytest.raises(espalier.EspalierError, match=r"^sentences\[1\]: .*outgrows"):
            call(["thieves swim", "the " * 3000], beam=2, word_beam=1)
    with pytest.raises(espalier.EspalierError, match="is a parser"):
        parser.surprisal("a")


@pytest.mark.parametrize(
    "given",
    [None, 3, b"a b", {"word": ["a"]}, [["a", "b"]], ["a", float("nan")], Path("a.txt"), pl.LazyFrame({"word": ["a"]})],
)
def test_what_is_no_text_is_refused(llama, given):
    for call in (llama.surprisal, llama.score, llama.parse):
        with pytest.raises(TypeError, match="Give|must be"):
            call(given)


def test_cells_that_are_no_text_and_frames_as_keywords_are_refused(llama):
    for cell in (["a", "b"], b"a b", True):
        with pytest.raises(TypeError, match=r"frame\[0\] has"):
            llama.score(pd.DataFrame({"sentence": [cell]}), column="sentence")
    with pytest.raises(TypeError, match="Save it as a CSV"):
        llama.evaluate(pairs=WORDS)
    with pytest.raises(TypeError, match="one name or folder"):
        espalier.load(WORDS.word)
