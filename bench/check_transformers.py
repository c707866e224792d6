"""Compares tokens and surprisals with Transformers': for our run folders, and for models that it has saved."""

import math
import subprocess
import sys
import tempfile
from itertools import pairwise
from pathlib import Path

import pyarrow.parquet
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, PreTrainedTokenizerFast

import families
from programs import run

TOLERANCE_BITS = 1e-3
RUNS = {"gpt2": "--warmup 0", "llama": "--warmup 0 --backbone llama", "modern": "--preset modern"}


def transformers_surprisals(folder: Path, dataset: Path) -> list[float]:
    model, loading = AutoModelForCausalLM.from_pretrained(folder, output_loading_info=True)
    if any(loading.values()):
        sys.exit(f"Transformers did not load the run as it is: {loading}")
    tokenizer, surprisals = AutoTokenizer.from_pretrained(folder), []
    for row in pyarrow.parquet.read_table(dataset / "dev").to_pylist():
        ids = [*tokenizer.encode(" ".join(row["words"])), tokenizer.eos_token_id]
        if ids != row["token_ids"]:
            sys.exit(f"Transformers tokenizes sentence {row['sentence_id']} as {ids}, and not {row['token_ids']}")
        logits = model(torch.tensor([ids[:-1]])).logits[0].detach()
        bits = torch.nn.functional.cross_entropy(logits, torch.tensor(ids[1:]), reduction="none") / math.log(2)
        starts = row["word_starts"]
        surprisals += [float(bits[start - 1 : end - 1].sum()) for start, end in pairwise(starts[1:-1])]
    return surprisals


def agree(name: str, ours: list[float], theirs: list[float]) -> bool:
    gap = max(abs(a - b) for a, b in zip(ours, theirs, strict=True))
    print(f"{name:50} {len(theirs):5} words differ by at most {gap:.1e} bits", flush=True)
    return gap < TOLERANCE_BITS


def card_agrees(trainer: Path, folder: Path) -> bool:
    """The card's own lines, against the sum of our surprisals of its sentence."""
    card, sentence = (folder / "README.md").read_text(), folder.with_suffix(".txt")
    sentence.write_text(card.split('echo "')[1].split('"')[0])
    ours = sum(float(row.split("\t")[3]) for row in run(trainer, "surprisal", folder, sentence).splitlines()[1:])
    lines = card.split("```python")[1].split("```")[0]
    theirs = subprocess.run([sys.executable, "-c", lines], cwd=folder, check=True, stdout=subprocess.PIPE).stdout
    return agree("  its card's sentence", [ours], [float(theirs)])


def greedy_text_agrees(trainer: Path, model: Path) -> bool:
    tokenizer = PreTrainedTokenizerFast.from_pretrained(model)
    start, end = tokenizer.convert_tokens_to_ids([tokenizer.bos_token or tokenizer.eos_token, tokenizer.eos_token])
    prompt = [start, *tokenizer.encode("The keys", add_special_tokens=False)]
    loaded = AutoModelForCausalLM.from_pretrained(model, dtype=torch.float32)
    # We never draw a start, or a row of the head that has no token.
    unused = [*{start} - {end}, *range(len(tokenizer), loaded.config.vocab_size)]
    ids = loaded.generate(
        torch.tensor([prompt]), do_sample=False, max_new_tokens=12, suppress_tokens=unused, eos_token_id=end
    )
    theirs = tokenizer.decode(ids[0], skip_special_tokens=True)
    ours = run(trainer, "generate", model, "--prompt", "The keys", "--temperature", "0", "--max-tokens", "12")
    letters = [[c for c in text if c.isalnum()] for text in (ours, theirs)]
    print(f"{'  its likeliest text':50} {'agrees' if letters[0] == letters[1] else f'is {ours!r}, not {theirs!r}'}")
    return letters[0] == letters[1]


def own_run_agrees(trainer: Path, dataset: Path, folder: Path) -> bool:
    run(trainer, "train", "tpt", "--data", dataset, "--out", folder, "--steps", "20", *RUNS[folder.name].split())
    run(trainer, "evaluate", folder)
    ours = pyarrow.parquet.read_table(next(folder.glob("eval/perplexity-dev-*/words.parquet")))["surprisal"]
    theirs = transformers_surprisals(folder, dataset)
    return all([agree(f"a run of {folder.name}", ours.to_pylist(), theirs), card_agrees(trainer, folder)])


def model_agrees(trainer: Path, name: str, model: str | Path, lines: Path) -> bool:
    loaded = AutoModelForCausalLM.from_pretrained(model, dtype=torch.float32)
    verdicts = []
    for way, theirs in families.surprisals(loaded, PreTrainedTokenizerFast.from_pretrained(model)).items():
        rows = run(trainer, "surprisal", model, lines, *["--corrected"] * (way == "corrected")).splitlines()[1:]
        verdicts.append(agree(f"{name}, {way}", [float(row.split("\t")[3]) for row in rows], theirs))
    return all(verdicts)


def main() -> None:
    """The arguments are the programs' folder, and any hub models to compare too."""
    pipeline, trainer = (Path(sys.argv[1], f"espalier-{name}") for name in ("pipeline", "trainer"))
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        sample, dataset, lines = scratch / "sample", scratch / "dataset", scratch / "lines.txt"
        lines.write_text("\n".join(families.LINES))
        run(pipeline, "sample", sample)
        preprocess: list[str | Path] = [pipeline, "preprocess", sample, "--structure", "dependency", "--tokenizer"]
        run(*preprocess, "bpe:320", "--out", dataset)
        verdicts = [own_run_agrees(trainer, dataset, scratch / name) for name in RUNS]
        families.write(scratch / "tiny")
        for name in families.FAMILIES:
            model, planted = scratch / "tiny" / name, scratch / f"planted-{name}"
            own = run(*preprocess, model, "--out-in", scratch)
            run(trainer, "train", "tpt", "--data", own, "--init", model, "--steps", "2", "--out", planted)
            verdicts.append(model_agrees(trainer, f"a tiny {name}", model, lines))
            verdicts.append(greedy_text_agrees(trainer, model))
            loaded = AutoModelForCausalLM.from_pretrained(planted)
            # The run's own tokenizer would split these words further.
            theirs = families.surprisals(loaded, PreTrainedTokenizerFast.from_pretrained(model))["plain"]
            rows = run(trainer, "surprisal", planted, lines, "--pre-split").splitlines()[1:]
            verdicts.append(agree("  after planting", [float(row.split("\t")[3]) for row in rows], theirs))
            verdicts.append(card_agrees(trainer, planted))
        verdicts += [model_agrees(trainer, name, name, lines) for name in sys.argv[2:]]
    sys.exit(0 if all(verdicts) else 1)


if __name__ == "__main__":
    main()
