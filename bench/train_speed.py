"""Times `base` beside the PyTorch baseline, in f32 and, where the hardware has it, in bf16. Use a quiet machine."""

import shutil
import tempfile
from pathlib import Path

from limit import beside_the_limit
from programs import best_in_turns, programs_and_corpus, run
from timing import Setting, espalier, pytorch, usual_setting

FLOPS_A_TOKEN = 0.74e9


def side_by_side(trainer: Path, dataset: Path, setting: Setting) -> None:
    ours, unplanted, *others = best_in_turns(
        lambda: espalier(trainer, dataset, setting).rate,
        lambda: espalier(trainer, dataset, setting, weight=0).rate,
        lambda: pytorch("authors", dataset, setting).rate,
        lambda: pytorch("tuned", dataset, setting).rate,
    )
    print(f"{setting}\n  Espalier          {ours:9.1f} tokens/s")
    print(beside_the_limit(ours, "tokens", FLOPS_A_TOKEN, setting.device, setting.precision))
    print(f"  at lambda 0       {unplanted:9.1f} tokens/s   planting costs {unplanted / ours - 1:.0%}")
    for recipe, theirs in zip(("authors", "tuned"), others, strict=True):
        print(f"  PyTorch, {recipe:8} {theirs:9.1f} tokens/s   Espalier is {ours / theirs:.2f} times that", flush=True)
    llama(trainer, dataset, setting)


def llama(trainer: Path, dataset: Path, setting: Setting) -> None:
    """Transformers' Llama has no dropout in its residual stream, so neither has any."""
    ours, theirs = best_in_turns(
        lambda: espalier(trainer, dataset, setting, "--backbone", "llama", "--dropout", "0").rate,
        lambda: pytorch("tuned", dataset, setting, "--backbone", "llama").rate,
    )
    print(f"  Espalier's Llama  {ours:9.1f} tokens/s")
    print(f"  PyTorch's, tuned  {theirs:9.1f} tokens/s   Espalier is {ours / theirs:.2f} times that", flush=True)


def two_processes(trainer: Path, dataset: Path) -> None:
    if not shutil.which("mpirun"):
        print("Two processes are not timed, since there is no mpirun")
        return
    setting = Setting("cpu", "f32", "base", 64, 6, is_long=False)
    one, two = (espalier(trainer, dataset, setting, "--threads", "1", "--nproc", count).rate for count in "12")
    print(f"{setting}, one thread a process\n  one process       {one:9.1f} tokens/s")
    print(f"  two processes     {two:9.1f} tokens/s   {two / one:.2f} times that", flush=True)


def main() -> None:
    programs, corpus = programs_and_corpus(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        dataset, trainer = Path(scratch, "dataset"), programs / "espalier-trainer"
        flags = ["--structure", "dependency", "--tokenizer", "gpt2"]
        run(programs / "espalier-pipeline", "preprocess", corpus, *flags, "--out", dataset)
        usual = usual_setting(trainer, "auto")
        print(f"Tree planting on {corpus.name}")
        side_by_side(trainer, dataset, usual._replace(precision="f32"))
        if usual.precision == "bf16":
            side_by_side(trainer, dataset, usual)
        else:
            print("bf16 is not timed, since this hardware lacks it")
        two_processes(trainer, dataset)


if __name__ == "__main__":
    main()
