"""Times `base` in f32 beside the PyTorch baseline, one after the other. Use a quiet machine."""

import argparse
import json
import sys
import tempfile
from pathlib import Path

from programs import run

BATCH_SIZE, TIMED_STEPS = 32, 6


def espalier(programs: Path, dataset: Path, out: Path) -> tuple[float, str]:
    """Tokens/s after one step of warm-up, in the baseline's setting, and what it ran on."""
    flags = f"--size base --precision f32 --batch-size {BATCH_SIZE} --steps {TIMED_STEPS + 1}"
    flags += " --schedule constant --lambda 0.1 --reduce pooled"
    run(programs / "espalier-trainer", "train", "tpt", "--data", dataset, "--out", out, *flags.split())
    lines = map(json.loads, (out / "metrics.jsonl").read_text().splitlines())
    first, *_, last = (line for line in lines if "step" in line)
    execution = json.loads((out / "run.json").read_text())["execution"]
    rate = (last["tokens"] - first["tokens"]) / (last["seconds"] - first["seconds"])
    return rate, f"{execution['device']} with {execution['threads']} threads"


def baseline(dataset: Path, recipe: str) -> float:
    flags = f"--recipe {recipe} --size base --batch-size {BATCH_SIZE} --steps {TIMED_STEPS}"
    return float(run(sys.executable, Path(__file__).with_name("tpt_baseline.py"), dataset, *flags.split()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", type=Path, help="the folder with espalier-pipeline and espalier-trainer")
    parser.add_argument("corpus", type=Path, help="a CoNLL-U treebank's folder")
    arguments = parser.parse_args()
    if not arguments.corpus.is_dir():
        sys.exit(f"There is no treebank at {arguments.corpus}. Give one, such as UD English-EWT, with CORPUS=FOLDER.")
    with tempfile.TemporaryDirectory() as scratch:
        dataset = Path(scratch, "dataset")
        flags = ["--structure", "dependency", "--tokenizer", "gpt2"]
        run(arguments.programs / "espalier-pipeline", "preprocess", arguments.corpus, *flags, "--out", dataset)
        ours, hardware = espalier(arguments.programs, dataset, Path(scratch, "run"))
        print(f"base, f32, {BATCH_SIZE} sentences a batch, {arguments.corpus.name}, {hardware}")
        print(f"  Espalier          {ours:9.1f} tokens/s", flush=True)
        for recipe in ("authors", "tuned"):
            theirs = baseline(dataset, recipe)
            print(
                f"  PyTorch, {recipe:8} {theirs:9.1f} tokens/s   Espalier is {ours / theirs:.2f} times that", flush=True
            )


if __name__ == "__main__":
    main()
