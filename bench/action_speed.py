"""Times PLM, PLM-mask and TG at `small`: training beside the baseline, then SyntaxGym and BLiMP. Use a quiet machine."""

import json
import shutil
import tempfile
import time
from functools import partial
from pathlib import Path

import pyarrow.parquet

from programs import best_in_turns, reference_folders, run, training_lines

MODELS = ("plm", "plm-mask", "tg")
STEPS, WARM_UP_STEPS, BATCH_SIZE = 24, 4, 32
# A search stops sooner the surer its model is, so it is timed on one that has learnt something.
EPOCHS_BEFORE_SEARCH, SAMPLED_ITEMS, SAMPLED_PAIRS = 2, 34, 134
SEARCHES = ("--stop count", "--stop sound", "--stop sound --beam 50")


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


def beginnings(suites: Path, items: set[tuple[str, int]] | None = None) -> int:
    """The words to search in these items, or in all: sentences that begin alike share the search of that beginning."""
    seen: set[tuple[str, ...]] = set()
    for suite in (json.loads(path.read_text()) for path in suites.glob("*.json")):
        for item in suite["items"]:
            if items is None or (suite["meta"]["name"], item["item_number"]) in items:
                for condition in item["conditions"]:
                    words = tuple(" ".join(region["content"] for region in condition["regions"]).split())
                    seen.update(words[: end + 1] for end in range(len(words)))
    return len(seen)


def search(trainer: Path, trained: Path, suites: Path, flags: str) -> str:
    run(trainer, "evaluate", trained, "--syntaxgym", suites, "--sample", str(SAMPLED_ITEMS), *flags.split())
    result = next(trained.glob("eval/syntaxgym-*/items.parquet")).parent
    seconds = json.loads((result / "result.json").read_text())["cost"]["seconds"]
    items = {(row["suite"], row["item"]) for row in pyarrow.parquet.read_table(result / "items.parquet").to_pylist()}
    shutil.rmtree(result)
    sampled, whole = beginnings(suites, items), beginnings(suites)
    minutes = seconds * whole / sampled / 60
    return (
        f"{seconds:9.1f} s for {len(items)} items, {sampled} of {whole} searched words: {minutes:.0f} minutes for all"
    )


def proposals(programs: Path, trained: Path, corpus: Path, pairs: Path) -> str:
    with tempfile.TemporaryDirectory() as scratch:
        flags = ["--structure", "constituency", "--epochs", "1", "--warmup", "30", "--sample", "1"]
        flags += ["--corpus", str(corpus), "--data-folder", scratch, "--outputs", scratch]
        parser = run(programs / "espalier", "train", "parser", *flags).splitlines()[-1]
        flags = ["--pairs", str(pairs), "--sample", str(SAMPLED_PAIRS), "--proposals", "300", "--parser", parser]
        start = time.perf_counter()
        scores = json.loads(run(programs / "espalier-trainer", "evaluate", trained, "--json", *flags))
    seconds, count = time.perf_counter() - start, sum(one["pairs"] for one in scores["pairs"].values())
    return f"{seconds:9.1f} s for {count} pairs: {1000 * seconds / count / 60:.1f} minutes for 1,000"


def main() -> None:
    programs, (corpus, suites, pairs) = reference_folders(__doc__, "gum", "syntaxgym", "blimp")
    with tempfile.TemporaryDirectory() as scratch:
        dataset, trainer = Path(scratch, "dataset"), programs / "espalier-trainer"
        flags = ["--structure", "constituency", "--tokenizer", "bpe:8192"]
        run(programs / "espalier-pipeline", "preprocess", corpus, *flags, "--out", dataset)
        read = positions(trainer, dataset)
        baseline, *rates = best_in_turns(*(partial(training_rate, trainer, dataset, *each) for each in read.items()))
        print(f"Training small, f32, {BATCH_SIZE} sentences a batch, {corpus.name}")
        print(f"  baseline          {baseline:9.1f} positions/s")
        for model, rate in zip(MODELS, rates, strict=True):
            print(f"  {model:17} {rate:9.1f} positions/s   {rate / baseline:.0%} of that", flush=True)
        print(f"SyntaxGym at 100/10/5, after {EPOCHS_BEFORE_SEARCH} epochs")
        for model in MODELS:
            trained = Path(scratch, model)
            run(trainer, "train", model, "--data", dataset, "--out", trained, "--epochs", str(EPOCHS_BEFORE_SEARCH))
            for way in SEARCHES:
                print(f"  {model:8} {way:22} {search(trainer, trained, suites, way)}", flush=True)
        print(f"BLiMP with 300 proposals\n  tg       {proposals(programs, Path(scratch, 'tg'), corpus, pairs)}")


if __name__ == "__main__":
    main()
