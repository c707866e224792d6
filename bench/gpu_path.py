"""Counts a step's and a search's launches, waits and copies on the stand-in GPU, and times the loader on one core."""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from programs import programs_and_corpus, run

# Each with its dataset's structure and tokenizer.
MODELS = {
    "tpt --lambda 0.1": ("dependency", "bpe:8192"),
    "tpt --lambda 0": ("dependency", "bpe:8192"),
    "rnng": ("flat-pos", "words"),
    "plm": ("flat-pos", "bpe:8192"),
    "plm-mask": ("flat-pos", "bpe:8192"),
    "tg": ("flat-pos", "bpe:8192"),
    "pushdown": ("flat-pos", "bpe:8192"),
    "dtg": ("dependency", "bpe:8192"),
}
SHORT_RUN, LONG_RUN, LOADED_STEPS = 2, 12, 200
SENTENCE = "The keys to the old cabinet that my brother painted last summer are on the table near the window ."
COUNTS = re.compile(r"(\d+) bytes copied to the GPU, (\d+) back.* (\d+) launches, (\d+) syncs on the main", re.DOTALL)


def said_by(*command: str | Path, text: str = "") -> str:
    result = subprocess.run(command, input=text, capture_output=True, text=True, check=False)
    return result.stderr if result.returncode == 0 else sys.exit(result.stderr)


def row(name: str, short: str, long: str, units: int) -> str:
    """The difference between two runs leaves out loading and saving."""
    fewer, more = ([int(count) for count in COUNTS.findall(said)[-1]] for said in (short, long))
    uploaded, downloaded, launches, waits = ((b - a) / units for a, b in zip(fewer, more, strict=True))
    return f"  {name:18} {launches:9.0f} {waits:7.1f} {uploaded / 1e3:12.1f} {downloaded / 1e3:9.2f}"


def main() -> None:
    programs, corpus = programs_and_corpus(__doc__)
    os.environ["LIBTORCH"] = str(programs.absolute().parent / "standin" / "torch")
    trainer, core, words = programs / "espalier-trainer", str(min(os.sched_getaffinity(0))), SENTENCE.split()
    heading, searches = f"  {'':18} {'launches':>9} {'waits':>7} {'kB to GPU':>12} {'kB back':>9}", []
    print(f"A step of small on the stand-in GPU, {corpus.name}; the loader on one core, at 256 sentences a batch")
    print(f"{heading} {'loaded tokens/s':>16}")
    with tempfile.TemporaryDirectory() as scratch:
        for model, (structure, tokenizer) in MODELS.items():
            flags = ["--structure", structure, "--tokenizer", tokenizer, "--out-in", scratch]
            dataset = run(programs / "espalier-pipeline", "preprocess", corpus, *flags)
            train: list[str | Path] = [trainer, "train", *model.split(), "--data", dataset, "--device", "cuda"]
            runs = {steps: Path(scratch, f"{model} {steps}") for steps in (SHORT_RUN, LONG_RUN)}
            short, long = (said_by(*train, "--steps", str(steps), "--out", out) for steps, out in runs.items())
            flags = ["--steps", str(LOADED_STEPS), "--batch-size", "256", "--only-load", "--out", scratch]
            rate = re.findall(r"Loaded (\d+) tokens/s", said_by("taskset", "-c", core, *train, *flags))[0]
            print(f"{row(model, short, long, LONG_RUN - SHORT_RUN)} {int(rate):16,}", flush=True)
            if not model.startswith("tpt"):
                parse: list[str | Path] = [trainer, "parse", runs[LONG_RUN], "--pre-split", "--device", "cuda"]
                short, long = (said_by(*parse, text=text) for text in (words[0], SENTENCE))
                searches.append(row(model, short, long, len(words) - 1))
    print(f"A word of one sentence's search, after those {LONG_RUN} steps", heading, *searches, sep="\n")


if __name__ == "__main__":
    main()
