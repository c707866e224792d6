"""Times the searches of PLM, PLM-mask and TG at `small`, on SyntaxGym and BLiMP. Use a quiet machine."""

import json
import shutil
import tempfile
import time
from pathlib import Path

import pyarrow.parquet

from programs import reference_folders, run

MODELS = ("plm", "plm-mask", "tg")
# A search stops sooner the surer its model is, so it is timed on one that has learnt something.
EPOCHS_BEFORE_SEARCH, SAMPLED_ITEMS, SAMPLED_PAIRS = 2, 34, 134
SEARCHES = ("--stop count", "--stop sound", "--stop sound --beam 50")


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
        print(f"SyntaxGym at 100/10/5, after {EPOCHS_BEFORE_SEARCH} epochs")
        for model in MODELS:
            trained = Path(scratch, model)
            run(trainer, "train", model, "--data", dataset, "--out", trained, "--epochs", str(EPOCHS_BEFORE_SEARCH))
            for way in SEARCHES:
                print(f"  {model:8} {way:22} {search(trainer, trained, suites, way)}", flush=True)
        print(f"BLiMP with 300 proposals\n  tg       {proposals(programs, Path(scratch, 'tg'), corpus, pairs)}")


if __name__ == "__main__":
    main()
