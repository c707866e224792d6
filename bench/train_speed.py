"""Times `base` in f32 beside the PyTorch baseline, one after the other. Use a quiet machine."""

import sys
import tempfile
from pathlib import Path

from limit import beside_the_limit
from programs import programs_and_corpus, run, training_rate

BATCH_SIZE, TIMED_STEPS = 32, 6
FLOPS_A_TOKEN = 0.74e9


def espalier(programs: Path, dataset: Path, out: Path, weight: float) -> tuple[float, str]:
    """Tokens/s after one step of warm-up, in the baseline's setting, and what it ran on."""
    flags = f"--size base --precision f32 --batch-size {BATCH_SIZE} --steps {TIMED_STEPS + 1}"
    flags += f" --schedule constant --lambda {weight} --reduce pooled"
    run(programs / "espalier-trainer", "train", "tpt", "--data", dataset, "--out", out, *flags.split())
    return training_rate(out, 1)


def baseline(dataset: Path, recipe: str) -> float:
    flags = f"--recipe {recipe} --size base --batch-size {BATCH_SIZE} --steps {TIMED_STEPS}"
    return float(run(sys.executable, Path(__file__).with_name("tpt_baseline.py"), dataset, *flags.split()))


def main() -> None:
    programs, corpus = programs_and_corpus(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        dataset = Path(scratch, "dataset")
        flags = ["--structure", "dependency", "--tokenizer", "gpt2"]
        run(programs / "espalier-pipeline", "preprocess", corpus, *flags, "--out", dataset)
        ours, hardware = espalier(programs, dataset, Path(scratch, "planted"), 0.1)
        print(f"base, f32, {BATCH_SIZE} sentences a batch, {corpus.name}, {hardware}")
        print(f"  Espalier          {ours:9.1f} tokens/s", flush=True)
        print(beside_the_limit(ours, "tokens", FLOPS_A_TOKEN, hardware))
        unplanted, _ = espalier(programs, dataset, Path(scratch, "baseline"), 0)
        print(f"  at lambda 0       {unplanted:9.1f} tokens/s   planting costs {unplanted / ours - 1:.0%}", flush=True)
        for recipe in ("authors", "tuned"):
            theirs = baseline(dataset, recipe)
            print(
                f"  PyTorch, {recipe:8} {theirs:9.1f} tokens/s   Espalier is {ours / theirs:.2f} times that", flush=True
            )


if __name__ == "__main__":
    main()
