"""Times the RNNG's `base` in f32: training beside this machine's limit, and then search. Use a quiet machine."""

import json
import tempfile
import time
from pathlib import Path

from limit import beside_the_limit
from programs import programs_and_corpus, run, training_rate

FLOPS_A_WORD = 37e6
WARM_UP_STEPS, SEARCHED_SENTENCES = 10, 200


def main() -> None:
    programs, corpus = programs_and_corpus(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        dataset, out, trainer = Path(scratch, "dataset"), Path(scratch, "run"), programs / "espalier-trainer"
        flags = ["--structure", "flat-pos", "--tokenizer", "words"]
        run(programs / "espalier-pipeline", "preprocess", corpus, *flags, "--out", dataset)
        flags = ["--size", "base", "--precision", "f32", "--batch-size", "64", "--epochs", "1"]
        run(trainer, "train", "rnng", "--data", dataset, "--out", out, *flags)
        ours, hardware = training_rate(out, WARM_UP_STEPS)
        print(f"RNNG base, f32, 64 sentences a batch, {corpus.name}, {hardware}")
        print(f"  training          {ours:9.1f} words/s")
        print(beside_the_limit(ours, "words", FLOPS_A_WORD, hardware))
        for stop in ("count", "sound"):
            start, flags = time.perf_counter(), ["--stop", stop, "--sample", str(SEARCHED_SENTENCES)]
            rate = json.loads(run(trainer, "evaluate", out, "--json", *flags))["words"] / (time.perf_counter() - start)
            print(f"  search, {stop}     {rate:9.1f} words/s    at 100/10/1, after one epoch")


if __name__ == "__main__":
    main()
