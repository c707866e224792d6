"""Times the training of each family of Transformer at `small`, beside the baseline. Use a quiet machine."""

import tempfile
from functools import partial
from pathlib import Path

import pyarrow.parquet

from programs import best_in_turns, reference_folders, run, training_lines

# TreeReg counts on one step of ten, so the timed steps are a multiple of that.
STEPS, WARM_UP_STEPS, BATCH_SIZE = 24, 4, 32
STRUCTURES = {
    "tpt": "constituency",
    "treereg": "constituency",
    "pushdown": "constituency",
    "plm": "constituency",
    "plm-mask": "constituency",
    "tg": "constituency",
    "dtg": "dependency",
}


def positions(trainer: Path, dataset: Path, model: str) -> int:
    """How many it reads in the timed steps."""
    rows = {row["sentence_id"]: row for row in pyarrow.parquet.read_table(dataset / "train").to_pylist()}
    batches = run(trainer, "batches", dataset, str(BATCH_SIZE), str(STEPS)).splitlines()[WARM_UP_STEPS:]
    timed = [rows[sentence] for batch in batches for sentence in batch.split("\t")]
    tokens, words = sum(len(row["token_ids"]) - 2 for row in timed), sum(len(row["words"]) for row in timed)
    phrases = sum((row["actions"] or []).count(-2) for row in timed)
    of_actions = {"plm": 2 * phrases, "plm-mask": 2 * phrases, "tg": 3 * phrases - len(timed), "dtg": 2 * words}
    return tokens + of_actions.get(model, len(timed))


def training_rate(trainer: Path, dataset: Path, model: str, preset: str) -> float:
    flags = f"--preset {preset} --steps {STEPS} --batch-size {BATCH_SIZE} --precision f32"
    with tempfile.TemporaryDirectory() as out:
        run(
            trainer,
            "train",
            model,
            "--data",
            dataset,
            "--out",
            out,
            *(flags + " --lambda 0" * (model == "tpt")).split(),
        )
        lines = training_lines(Path(out))
    return positions(trainer, dataset, model) / (lines[-1]["seconds"] - lines[WARM_UP_STEPS - 1]["seconds"])


def main() -> None:
    programs, (corpus,) = reference_folders(__doc__, "gum")
    with tempfile.TemporaryDirectory() as scratch:
        trainer, datasets = programs / "espalier-trainer", {own: Path(scratch, own) for own in STRUCTURES.values()}
        for structure, dataset in datasets.items():
            flags = ["--structure", structure, "--tokenizer", "bpe:8192"]
            run(programs / "espalier-pipeline", "preprocess", corpus, *flags, "--out", dataset)
        for preset in ("paper", "modern"):
            timings = (
                partial(training_rate, trainer, datasets[own], model, preset) for model, own in STRUCTURES.items()
            )
            rates = best_in_turns(*timings)
            print(f"Training {preset} small, f32, {BATCH_SIZE} sentences a batch, {corpus.name}")
            for model, rate in zip(STRUCTURES, rates, strict=True):
                name = "baseline" if model == "tpt" else model
                print(f"  {name:17} {rate:9.1f} positions/s   {rate / rates[0]:.0%} of the baseline's", flush=True)


if __name__ == "__main__":
    main()
