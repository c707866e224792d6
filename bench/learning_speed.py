"""Times how soon `--preset modern` reaches the dev perplexity of one epoch of the default. Use a quiet machine."""

import json
import tempfile
from pathlib import Path

from programs import reference_folders, run

# Of the default's time. Each is a little short, since `--minutes` only fits the steps to a speed that drifts.
SHARES = (0.23, 0.46, 0.92)


def main() -> None:
    programs, (text,) = reference_folders(__doc__, "open-english")
    pipeline, trainer = programs / "espalier-pipeline", programs / "espalier-trainer"
    with tempfile.TemporaryDirectory() as scratch:
        dataset = Path(scratch, "dataset")
        splits: list[str | Path] = ["--train", *text.glob("train-0.*"), "--dev", *text.glob("dev.*")]
        run(pipeline, "preprocess", *splits, "--structure", "none", "--tokenizer", "bpe:8192", "--out", dataset)

        def trained(flags: str) -> tuple[float, float, str]:
            folder = run(trainer, "train", "tpt", "--data", dataset, "--out-in", scratch, *flags.split())
            about = json.loads(Path(folder, "run.json").read_text())
            perplexity = json.loads(run(trainer, "evaluate", folder, "--json"))["perplexity"]
            read = f"{about['finished']['tokens']:9,} tokens in {about['execution']['precision']}"
            return about["finished"]["seconds"], perplexity, read

        time, target, read = trained("--epochs 1 --dropout 0")
        print(f"small on train-0 of {text.name}\n  paper   {time:4.0f} s, T       {read}, perplexity {target:.1f}, P")
        for share in SHARES:
            seconds, perplexity, read = trained(f"--preset modern --minutes {share * time / 60:.3f}")
            timing = f"{seconds:4.0f} s, {seconds / time:.2f} T"
            print(f"  modern  {timing}  {read}, perplexity {perplexity:.1f}, {perplexity / target:.2f} P", flush=True)


if __name__ == "__main__":
    main()
