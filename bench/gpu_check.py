"""Compares every model on a device with the CPU, then times it beside PyTorch. It runs inside the unpacked kit."""

import argparse
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from gpu_agreement import KIT, TRAINER, Agreement, Check, train
from programs import run, training_rate
from timing import Timed, espalier, pytorch, usual_setting
from traces import summary

# No timing starts later than this, so that a slow machine too ends within 8 minutes.
LAST_START_SECONDS = 400


def speeds(device: str, scratch: Path, is_rehearsal: bool) -> Iterator[Check]:
    """Each rival is timed, and leaves a trace of other steps."""
    setting, dataset, trace = usual_setting(TRAINER, device), KIT / "gpt2", scratch / "trace.json"
    if is_rehearsal:
        # A processor without bf16 takes minutes over it, and the comparisons have already run it.
        setting = setting._replace(size="small", precision="f32", batch_size=4, steps=2, is_long=False)
    print(f"Speed: {setting}" + (". In a rehearsal these figures mean nothing." if is_rehearsal else ""))
    rates: list[float] = []

    def described(rival: Callable[[], Timed]) -> str:
        rate, peak = rival()
        rates.append(rate)
        memory = f"{peak / 1e9:.1f} GB" if peak else "no GPU memory"
        return f"{rate:9.0f} tokens/s, {memory}; the first is {rates[0] / rate:.2f} times that\n{summary(trace)}"

    def ours(flags: list[str], weight: float) -> Timed:
        short = espalier(TRAINER, dataset, setting._replace(is_long=False), *flags, "--profile", trace, weight=weight)
        return espalier(TRAINER, dataset, setting, *flags, weight=weight) if setting.is_long else short

    def rnng() -> str:
        flags = "--steps 4 --batch-size 4" if is_rehearsal else "--steps 60 --size base"
        return (
            f"{training_rate(train('words', f'rnng {flags} --device {device}', scratch / 'timed'), 2)[0]:9.0f} words/s"
        )

    # PyTorch itself cannot use the stand-in.
    theirs = setting._replace(device="cpu") if is_rehearsal else setting
    yield "Espalier", partial(described, partial(ours, [], 0.1))
    yield "Espalier, --cuda-graphs", partial(described, partial(ours, ["--cuda-graphs"], 0.1))
    for recipe in ("authors", "tuned"):
        yield f"PyTorch, {recipe}", partial(described, partial(pytorch, recipe, dataset, theirs, "--profile", trace))
    yield "Espalier's RNNG", rnng
    yield "Espalier, lambda 0", partial(described, partial(ours, [], 0))


def graph_symbols(wheel: Path) -> str:
    """Of the real library, which loads without a GPU too."""
    if not (wheel / "lib" / "libtorch_cuda.so").exists():
        return "NOT RUN: this PyTorch has no CUDA"
    said = run("env", f"LIBTORCH={wheel}", TRAINER, "doctor", "--device", "cpu")
    return "found" if "with graphs" in said else sys.exit(said)


def passes(name: str, check: Callable[[], str]) -> bool:
    """A failure does not hide the later results."""
    try:
        print(f"  {name:38} {check()}", flush=True)
    except (SystemExit, Exception) as failure:  # noqa: BLE001
        print(f"  {name:38} FAILED: {failure}", flush=True)
        return False
    return True


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda", help="cpu rehearses, on a few small steps")
    device, start = parser.parse_args().device, time.perf_counter()
    torch, *others = map(find_spec, ("torch", "transformers", "pyarrow"))
    if not (torch and torch.origin and all(others)):
        sys.exit(f"{sys.executable} needs PyTorch 2.11, Transformers and pyarrow. Name another with PYTHON=.")
    wheel, named = Path(torch.origin).parent, Path(os.environ.get("LIBTORCH", "")).absolute()
    is_standin = (named / "STANDIN").exists()
    os.environ["LIBTORCH"] = str(named if is_standin else wheel)
    is_rehearsal, doctor = is_standin or device == "cpu", run(TRAINER, "doctor", "--device", device)
    print(f"{doctor}\n{device} against the CPU in f32")
    outcomes = [passes("CUDAGraph's symbols in the wheel", partial(graph_symbols, wheel))]
    with tempfile.TemporaryDirectory() as scratch:
        outcomes += [passes(*check) for check in Agreement(device, Path(scratch), is_rehearsal).checks(doctor)]
        for name, timing in speeds(device, Path(scratch), is_rehearsal):
            is_late = time.perf_counter() - start > LAST_START_SECONDS and not is_rehearsal
            outcomes.append(passes(name, (lambda: "NOT RUN: the time is up") if is_late else timing))
    print(f"{outcomes.count(False)} failed, in {time.perf_counter() - start:.0f} seconds")
    sys.exit(not all(outcomes))


if __name__ == "__main__":
    main()
