"""Times preprocessing of GUM's brackets, repeated to 4.2M and 42M words, and the trainer's start on the result.

Use a quiet Linux machine with two cores or more, and 2 GB free in the folder for temporary files.
"""

import argparse
import importlib
import json
import lzma
import os
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from programs import run

# Words, and how many runs the best is taken from.
SIZES = {4_200_000: 3, 42_000_000: 1}
CORES = sorted(os.sched_getaffinity(0))
BATCH_SIZE, BATCHES = 32, 20


@dataclass
class Cost:
    seconds: float
    megabytes: float


def cost(command: list[str | Path], cores: int, first_line_in: Path | None = None) -> Cost:
    """The peak memory, and the time to the command's end or to a file's first line."""
    os.sched_setaffinity(0, CORES[:cores])
    with tempfile.TemporaryFile("w+") as log:
        start, seconds = time.perf_counter(), None
        child = subprocess.Popen(command, stdout=log, stderr=log)
        while (
            first_line_in and not seconds and not os.waitid(os.P_PID, child.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        ):
            time.sleep(0.02)
            if first_line_in.exists() and first_line_in.stat().st_size > 0:
                seconds = time.perf_counter() - start
        _, child.returncode, usage = os.wait4(child.pid, 0)
        if child.returncode != 0:
            log.seek(0)
            sys.exit(log.read().strip())
    return Cost(seconds or time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e6)


def time_reference(reference: Path, text: str) -> tuple[int, float]:
    """The text's words, and the best words/s of three at which the reference reads it and gives its distances."""
    sys.path.append(str(reference / "reference"))
    sys.dont_write_bytecode = True
    trees, times = importlib.import_module("trees"), []
    for _ in range(3):
        start = time.perf_counter()
        cleaned = [trees.clean(tree) for tree in trees.parse_brackets(text)]
        for tree in cleaned:
            trees.constituency_distances(tree)
        times.append(time.perf_counter() - start)
    words = sum(len(trees.leaves(tree)) for tree in cleaned)
    return words, words / min(times)


def time_preprocessing(pipeline: Path, corpus: Path, dataset: Path, reference_rate: float, tries: int) -> None:
    def once(cores: int) -> Cost:
        shutil.rmtree(dataset, ignore_errors=True)
        flags = ["--structure", "constituency", "--tokenizer", "gpt2"]
        return cost([pipeline, "preprocess", corpus, *flags, "--out", dataset], cores)

    # In turns, so that a drift in the machine's speed falls on both alike.
    rates, rounds = [], [{cores: once(cores) for cores in [1, 2]} for _ in range(tries)]
    for cores in [1, 2]:
        spent = min((costs[cores] for costs in rounds), key=lambda spent: spent.seconds)
        words = sum(split["words"] for split in json.loads((dataset / "manifest.json").read_text())["splits"].values())
        rates.append(words / spent.seconds)
        print(
            f"  {cores} core(s)  {spent.seconds:6.1f} s  {rates[-1]:9,.0f} words/s  {spent.megabytes:4.0f} MB  "
            f"{rates[-1] / cores / reference_rate:5.1f} times the reference, for each core"
        )
    size = sum(file.stat().st_size for file in dataset.rglob("*") if file.is_file())
    print(f"  two cores give {rates[1] / rates[0]:.2f} times one; the dataset takes {size / words:.1f} bytes a word")


def time_start(trainer: Path, dataset: Path, out: Path, lines: int) -> None:
    flags = ["--steps", "3", "--batch-size", str(BATCH_SIZE), "--device", "cpu"]
    for model in ["tpt", "rnng"]:
        command: list[str | Path] = [trainer, "train", model, "--data", dataset, "--out", out / model, *flags]
        spent = cost(command, 2, out / model / "metrics.jsonl")
        print(f"  `train {model}` ends its first step after {spent.seconds:.1f} s, and takes {spent.megabytes:.0f} MB")
    batches = run(trainer, "batches", dataset, str(BATCH_SIZE), str(BATCHES)).splitlines()
    tenths = [{10 * (int(name.rsplit(":")[-1]) - 1) // lines for name in batch.split("\t")} for batch in batches]
    print(f"  a batch of {BATCH_SIZE} draws on {sum(map(len, tenths)) / BATCHES:.1f} of the corpus's ten tenths")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", type=Path, help="the folder with espalier-pipeline and espalier-trainer")
    parser.add_argument("reference", type=Path, help="the folder with data/gum and reference/trees.py")
    arguments = parser.parse_args()
    gum, pipeline = arguments.reference / "data/gum", arguments.programs / "espalier-pipeline"
    if not gum.is_dir() or len(CORES) < 2:
        print(f"Preprocessing is not timed: that needs two cores, and {gum} from REFERENCE=FOLDER.", file=sys.stderr)
        return
    text = lzma.decompress((gum / "gum-train.ptb.xz").read_bytes()).decode()
    words, reference_rate = time_reference(arguments.reference, text)
    print(f"The Python reference, with no tokenizer and no output: {reference_rate:,.0f} words/s")
    for size, tries in SIZES.items():
        with tempfile.TemporaryDirectory() as scratch:
            corpus, dataset, copies = Path(scratch, "corpus"), Path(scratch, "dataset"), -(-size // words)
            corpus.mkdir()
            shutil.copy(gum / "gum-dev.ptb.xz", corpus)
            # This fetches the tokenizer, so that no timing does.
            flags = ["--structure", "none", "--tokenizer", "gpt2", "--out", str(dataset)]
            run(pipeline, "preprocess", "--train", gum / "gum-dev.ptb.xz", *flags)
            with (corpus / "train.ptb").open("w", encoding="utf-8") as file:
                file.writelines([text] * copies)
                os.fsync(file)
            print(f"GUM's brackets repeated to {copies * words / 1e6:.1f}M words, with GPT-2's tokenizer", flush=True)
            time_preprocessing(pipeline, corpus, dataset, reference_rate, tries)
            time_start(
                arguments.programs / "espalier-trainer", dataset, Path(scratch, "run"), copies * text.count("\n")
            )


if __name__ == "__main__":
    main()
