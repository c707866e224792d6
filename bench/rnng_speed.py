"""Times the RNNG's `base` in f32: training beside this machine's limit, and then search. Use a quiet machine."""

import json
import tempfile
import time
from pathlib import Path

import torch

from programs import programs_and_corpus, run, training_rate

FLOPS_A_WORD = 37e6
WARM_UP_STEPS, SEARCHED_SENTENCES = 10, 200


def product_rate(device: str) -> float:
    """The best FLOP/s of a large f32 matrix product. On a CPU, that of MKL or of oneDNN."""
    rows, inner, columns = 1024, 768, 3072
    operands = [(torch.randn(rows, inner, device=device), torch.randn(columns, inner, device=device))]
    if device == "cpu":
        operands.append((operands[0][0].to_mkldnn(), operands[0][1].to_mkldnn()))

    def seconds(x: torch.Tensor, weight: torch.Tensor) -> float:
        start = time.perf_counter()
        torch.nn.functional.linear(x, weight)
        if x.is_cuda:
            torch.cuda.synchronize()
        return time.perf_counter() - start

    return 2 * rows * inner * columns / min(seconds(x, weight) for x, weight in operands for _ in range(15))


def main() -> None:
    programs, corpus = programs_and_corpus(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        dataset, out, trainer = Path(scratch, "dataset"), Path(scratch, "run"), programs / "espalier-trainer"
        flags = ["--structure", "flat-pos", "--tokenizer", "words"]
        run(programs / "espalier-pipeline", "preprocess", corpus, *flags, "--out", dataset)
        flags = ["--size", "base", "--precision", "f32", "--batch-size", "64", "--epochs", "1"]
        run(trainer, "train", "rnng", "--data", dataset, "--out", out, *flags)
        ours, hardware = training_rate(out, WARM_UP_STEPS)
        flops = product_rate("cuda" if hardware.startswith("cuda") else "cpu")
        limit = flops / FLOPS_A_WORD
        print(f"RNNG base, f32, 64 sentences a batch, {corpus.name}, {hardware}")
        print(f"  training          {ours:9.1f} words/s")
        print(
            f"  the limit         {limit:9.1f} words/s    at {flops / 1e9:.0f} GFLOP/s; {ours / limit:.0%} is reached"
        )
        start = time.perf_counter()
        words = json.loads(run(trainer, "evaluate", out, "--json", "--sample", str(SEARCHED_SENTENCES)))["words"]
        print(f"  search, 100/10/1  {words / (time.perf_counter() - start):9.1f} words/s    after one epoch")


if __name__ == "__main__":
    main()
