"""Times the three scaffolds at `small`, on WikiText after a first stage on GUM. Use a quiet machine."""

import tempfile
from functools import partial
from pathlib import Path

from programs import best_in_turns, reference_folders, run, training_rate

SCAFFOLDS = ("none", "replay", "self")
STEPS, WARM_UP_STEPS = 30, 3


def rate(trainer: Path, text: Path, first: Path, scaffold: str) -> float:
    with tempfile.TemporaryDirectory() as out:
        flags = ["--scaffold", scaffold, "--steps", str(STEPS), "--precision", "f32"]
        run(trainer, "train", "tpt", "--data", text, "--init", first, "--out", out, *flags)
        return training_rate(Path(out), WARM_UP_STEPS)[0]


def main() -> None:
    programs, (gum, texts) = reference_folders(__doc__, "gum", "text")
    pipeline, trainer = programs / "espalier-pipeline", programs / "espalier-trainer"
    with tempfile.TemporaryDirectory() as scratch:
        trees, first, text = (Path(scratch, name) for name in ("trees", "first", "text"))
        # With no dev split, no time goes into measuring.
        flags = ["--structure", "dependency", "--tokenizer", "bpe:8192", "--out", str(trees)]
        run(pipeline, "preprocess", "--train", *gum.glob("*train.conllu*"), *flags)
        run(trainer, "train", "tpt", "--data", trees, "--out", first, "--steps", "1")
        flags = ["--structure", "none", "--tokenizer", str(first), "--dev-sentences", "0", "--out", str(text)]
        run(pipeline, "preprocess", "--train", *texts.glob("wikitext-2-test*"), *flags)
        rates = best_in_turns(*(partial(rate, trainer, text, first, scaffold) for scaffold in SCAFFOLDS))
    print("The second stage at small, f32, 32 sentences of text a batch")
    for scaffold, own in zip(SCAFFOLDS, rates, strict=True):
        print(f"  {scaffold:17} {own:9.1f} tokens/s   {rates[0] / own:.2f} times none's time for a token")


if __name__ == "__main__":
    main()
