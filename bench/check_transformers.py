"""Trains a small run, loads its folder in Transformers, and compares every dev word's tokens and surprisal."""

import math
import sys
import tempfile
from itertools import pairwise
from pathlib import Path

import pyarrow.parquet
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from programs import run

TOLERANCE_BITS = 1e-3


def transformers_surprisals(folder: Path, dataset: Path) -> list[float]:
    model, loading = AutoModelForCausalLM.from_pretrained(folder, output_loading_info=True)
    if any(loading.values()):
        sys.exit(f"Transformers did not load the run as it is: {loading}")
    tokenizer, surprisals = AutoTokenizer.from_pretrained(folder), []
    for row in pyarrow.parquet.read_table(dataset / "dev").to_pylist():
        ids = [tokenizer.bos_token_id, *tokenizer.encode(" ".join(row["words"])), tokenizer.eos_token_id]
        if ids != row["token_ids"]:
            sys.exit(f"Transformers tokenizes sentence {row['sentence_id']} as {ids}, and not {row['token_ids']}")
        logits = model(torch.tensor([ids[:-1]])).logits[0].detach()
        bits = torch.nn.functional.cross_entropy(logits, torch.tensor(ids[1:]), reduction="none") / math.log(2)
        starts = row["word_starts"]
        surprisals += [float(bits[start - 1 : end - 1].sum()) for start, end in pairwise(starts[1:-1])]
    return surprisals


def main() -> None:
    pipeline, trainer = (Path(sys.argv[1], f"espalier-{name}") for name in ("pipeline", "trainer"))
    with tempfile.TemporaryDirectory() as scratch:
        sample, dataset, folder = (Path(scratch, name) for name in ("sample", "dataset", "run"))
        run(pipeline, "sample", sample)
        run(pipeline, "preprocess", sample, "--structure", "dependency", "--tokenizer", "bpe:320", "--out", dataset)
        run(trainer, "train", "tpt", "--data", dataset, "--out", folder, "--steps", "20", "--warmup", "0")
        run(trainer, "evaluate", folder)
        ours = pyarrow.parquet.read_table(next(folder.glob("eval/perplexity-dev-*/words.parquet")))["surprisal"]
        theirs = transformers_surprisals(folder, dataset)
    gap = max(abs(a - b) for a, b in zip(ours.to_pylist(), theirs, strict=True))
    print(f"{len(theirs)} words: Espalier and Transformers differ by at most {gap:.1e} bits")
    sys.exit(0 if gap < TOLERANCE_BITS else 1)


if __name__ == "__main__":
    main()
