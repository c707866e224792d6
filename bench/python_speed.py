"""Times the Python package with GPT-2 loaded: a call's own cost, and 3,000 sentences beside minicons. Use a quiet machine."""

import argparse
import importlib
import lzma
import statistics
import sys
import sysconfig
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any

from minicons.scorer import IncrementalLMScorer

from programs import best_in_turns, run
from scoring_speed import BATCH_SIZE, minicons_bits, sentences

MODEL, SHORT, CALLS, MANY = "openai-community/gpt2", ["The keys are here."], 200, 3000


def one_short_sentence(model: Any, scorer: IncrementalLMScorer) -> None:
    ask, own_seconds, whole_seconds = model._server.ask, [], []

    def noting(*request: Any) -> Any:
        reply = ask(*request)
        own_seconds.append(reply.seconds)
        return reply

    model._server.ask = noting
    for _ in range(CALLS):
        start = time.perf_counter()
        model.surprisal(SHORT)
        whole_seconds.append(time.perf_counter() - start)
    model._server.ask = ask
    added = sorted(1000 * (whole - own) for whole, own in zip(whole_seconds, own_seconds, strict=True))
    start = time.perf_counter()
    for _ in range(CALLS):
        minicons_bits(scorer, SHORT)
    theirs = 1000 * (time.perf_counter() - start) / CALLS
    print(f"{CALLS} calls on {SHORT[0]!r}")
    print(f"  Espalier          {1000 * statistics.mean(whole_seconds):9.1f} ms a call")
    print(
        f"    of it not the model's {statistics.median(added):5.1f} ms at the median, {added[CALLS * 19 // 20]:.1f} at 95%"
    )
    print(f"  minicons          {theirs:9.1f} ms a call")


def many_sentences(model: Any, scorer: IncrementalLMScorer, name: str, texts: list[str]) -> None:
    bits = {}

    def espalier() -> float:
        start = time.perf_counter()
        bits["Espalier"] = model.surprisal(texts).surprisal.sum()
        return len(texts) / (time.perf_counter() - start)

    def minicons(ordered: list[str]) -> float:
        start = time.perf_counter()
        bits["minicons"] = minicons_bits(scorer, ordered)
        return len(texts) / (time.perf_counter() - start)

    # minicons pads each batch to its longest sentence, which a user can avoid.
    by_length = sorted(texts, key=lambda text: len(scorer.tokenizer(text).input_ids))
    ours, theirs, if_sorted = best_in_turns(espalier, partial(minicons, texts), partial(minicons, by_length))
    print(f"{len(texts)} sentences of {name}, which minicons takes {BATCH_SIZE} at a time")
    print(f"  Espalier          {ours:9.1f} sentences/s   {bits['Espalier']:.0f} bits in all")
    for label, rate in (("minicons", theirs), ("  sorted by length", if_sorted)):
        print(f"  {label:18}{rate:9.1f} sentences/s   {bits['minicons']:.0f}; Espalier is {ours / rate:.2f} times that")


def running_text(treebank: Path) -> list[str]:
    """Unlike a suite's, these sentences seldom begin alike."""
    lines = []
    for path in sorted([*treebank.glob("*.conllu"), *treebank.glob("*.conllu.xz")]):
        content = lzma.decompress(path.read_bytes()) if path.suffix == ".xz" else path.read_bytes()
        lines += content.decode("utf-8-sig").splitlines()
    return [" ".join(line.removeprefix("# text = ").split()) for line in lines if line.startswith("# text = ")]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", type=Path)
    parser.add_argument("treebank", type=Path)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as prefix:
        checkout = Path(__file__).parents[1]
        run(sys.executable, "-m", "pip", "install", "--no-deps", "--ignore-installed", "--prefix", prefix, checkout)
        sys.path.insert(0, sysconfig.get_path("platlib", vars={"platbase": prefix}))
        package = importlib.import_module("espalier")
        with package.load(MODEL, device="cpu") as model:
            scorer = IncrementalLMScorer(MODEL, "cpu")
            one_short_sentence(model, scorer)
            for folder, read in ((arguments.suites, sentences), (arguments.treebank, running_text)):
                if texts := read(folder)[:MANY]:
                    many_sentences(model, scorer, folder.name, texts)
                else:
                    print(f"Nothing of {folder} is timed, since it has no sentences.")


if __name__ == "__main__":
    main()
