"""Small models of each kind, trained once on the sample by the installed wheel."""

import csv
import io
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import espalier

FIXTURES = Path(__file__).parents[2] / "trainer/tests/fixtures"
SMALL = {"corpus": "sample", "train_words": 3000, "sample": 6, "threads": 1}


@pytest.fixture(scope="session")
def work(tmp_path_factory):
    folder = tmp_path_factory.mktemp("any where")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        yield folder


@pytest.fixture(scope="session")
def command(work):
    """Runs the wheel's `espalier`, whose answers the package's are compared with."""

    def run(*words, text="", program="espalier"):
        words = [Path(sys.executable).with_name(program), *map(str, words)]
        return subprocess.run(words, input=text, capture_output=True, text=True, check=False)

    return run


@pytest.fixture(scope="session")
def tsv():
    def read(outcome):
        assert outcome.returncode == 0, outcome.stderr
        return pd.read_csv(io.StringIO(outcome.stdout), sep="\t", quoting=csv.QUOTE_NONE, keep_default_na=False)

    return read


@pytest.fixture(scope="session")
def planted(work):
    return espalier.train("tpt", lam=0.1, tokenizer="bpe:300", steps=3, name="planted", **SMALL)


@pytest.fixture(scope="session")
def rnng(work):
    return espalier.train("rnng", structure="constituency", tokenizer="words", steps=20, stop="sound", **SMALL)


@pytest.fixture(scope="session")
def dtg(work):
    return espalier.train("dtg", tokenizer="words", steps=2, depth=1, beam=4, word_beam=2, **SMALL)


@pytest.fixture(scope="session")
def parser(work):
    return espalier.train("parser", encoder=FIXTURES / "encoders/bert", steps=2, **SMALL)


@pytest.fixture(scope="session")
def llama(work):
    """A Transformers folder."""
    return espalier.load(FIXTURES / "transformers/llama", threads=1)
