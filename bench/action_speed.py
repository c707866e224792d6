"""Times PLM, PLM-mask and TG at `small`: training beside the baseline, and then SyntaxGym. Use a quiet machine."""

import argparse
import json
import sys
import tempfile
from functools import partial
from pathlib import Path

import pyarrow.parquet
from programs import best_in_turns, run, training_lines

MODELS = ("plm", "plm-mask", "tg")
STEPS, WARM_UP_STEPS, BATCH_SIZE = 24, 4, 32
# A search stops sooner the surer its model is, so it is timed on one that has learnt something.
EPOCHS_BEFORE_SEARCH, SAMPLED_ITEMS = 2, 68


def positions(trainer: Path, dataset: Path) -> dict[str, int]:
    """How many each model reads in the timed steps."""
    rows = {row["sentence_id"]: row for row in pyarrow.parquet.read_table(dataset / "train").to_pylist()}
    batches = run(trainer, "batches", dataset, str(BATCH_SIZE), str(STEPS)).splitlines()[WARM_UP_STEPS:]
    timed = [rows[sentence] for batch in batches for sentence in batch.split("\t")]
    tokens, phrases = sum(len(row["token_ids"]) - 2 for row in timed), sum(row["actions"].count(-2) for row in timed)
    plm = tokens + 2 * phrases
    return {"tpt": tokens + len(timed), "plm": plm, "plm-mask": plm, "tg": plm + phrases - len(timed)}


def training_rate(trainer: Path, dataset: Path, model: str, read: int) -> float:
    flags = f"--steps {STEPS} --batch-size {BATCH_SIZE} --precision f32" + " --lambda 0" * (model == "tpt")
    with tempfile.TemporaryDirectory() as out:
        run(trainer, "train", model, "--data", dataset, "--out", out, *flags.split())
        lines = training_lines(Path(out))
    return read / (lines[-1]["seconds"] - lines[WARM_UP_STEPS - 1]["seconds"])


def search(trainer: Path, dataset: Path, model: str, suites: Path) -> str:
    items = sum(int(line.split()[-2]) for line in run(trainer, "suites", suites).splitlines())
    with tempfile.TemporaryDirectory() as out:
        run(trainer, "train", model, "--data", dataset, "--out", out, "--epochs", str(EPOCHS_BEFORE_SEARCH))
        run(trainer, "evaluate", out, "--syntaxgym", suites, "--sample", str(SAMPLED_ITEMS))
        stored = json.loads(next(Path(out).glob("eval/*/result.json")).read_text())
    cost, sampled = stored["cost"], stored["result"].get("sampled_items", items)
    rate, minutes = cost["words"] / cost["seconds"], cost["seconds"] * items / sampled / 60
    return f"{rate:9.1f} words/s on {sampled} of {items} items, so about {minutes:.0f} minutes for all"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", type=Path, help="the folder with espalier-pipeline and espalier-trainer")
    parser.add_argument("corpus", type=Path, help="a folder of brackets")
    parser.add_argument("suites", type=Path, help="the SyntaxGym suites' folder")
    arguments = parser.parse_args()
    if not (arguments.corpus.is_dir() and arguments.suites.is_dir()):
        print(f"PLM, PLM-mask and TG are not timed: they need {arguments.corpus} and {arguments.suites}", file=sys.stderr)
        return
    with tempfile.TemporaryDirectory() as scratch:
        dataset, trainer = Path(scratch, "dataset"), arguments.programs / "espalier-trainer"
        flags = ["--structure", "constituency", "--tokenizer", "bpe:8192"]
        run(arguments.programs / "espalier-pipeline", "preprocess", arguments.corpus, *flags, "--out", dataset)
        read = positions(trainer, dataset)
        baseline, *rates = best_in_turns(*(partial(training_rate, trainer, dataset, *each) for each in read.items()))
        print(f"Training small, f32, {BATCH_SIZE} sentences a batch, {arguments.corpus.name}")
        print(f"  baseline          {baseline:9.1f} positions/s")
        for model, rate in zip(MODELS, rates, strict=True):
            print(f"  {model:17} {rate:9.1f} positions/s   {rate / baseline:.0%} of that", flush=True)
        print(f"SyntaxGym at 100/10/5, after {EPOCHS_BEFORE_SEARCH} epochs")
        for model in MODELS:
            print(f"  {model:17} {search(trainer, dataset, model, arguments.suites)}", flush=True)


if __name__ == "__main__":
    main()
