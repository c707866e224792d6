"""Compares every model on a device with the CPU, then times it beside PyTorch. It runs inside the unpacked kit."""

import argparse
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from programs import run, training_lines, training_rate
from timing import Setting, Timed, espalier, pytorch, usual_setting
from traces import summary

KIT = Path(__file__).parent
TRAINER = KIT / "espalier-trainer"
# Each model's dataset, and the flags that make it.
MODELS = {
    "tpt": ("dependency", "tpt --lambda 0.1"),
    "tpt, one head": ("dependency", "tpt --lambda 0.1 --heads 0 --reduce head-mean --rows words"),
    "tpt, lambda 0": ("dependency", "tpt --lambda 0"),
    "rnng": ("flat-pos", "rnng"),
    "rnng, in-order": ("flat-pos", "rnng --order in-order"),
    "plm": ("flat-pos", "plm"),
    "plm-mask": ("flat-pos", "plm-mask"),
    "tg": ("flat-pos", "tg"),
}
# These are tried in every precision, and rehearsed.
MAIN_MODELS = ("tpt", "rnng", "tg")
# The largest relative difference in a loss or a gradient norm.
TOLERANCES = {"f32": 1e-3, "tf32": 1e-2, "bf16": 3e-2}
TOLERATED_BITS = 0.002


class Check:
    def __init__(self, device: str, scratch: Path) -> None:
        self.device, self.scratch, self.failures = device, scratch, 0
        self.is_rehearsal = device == "cpu"

    def report(self, name: str, work: Callable[[], str]) -> None:
        """A failure does not hide the later results."""
        try:
            print(f"  {name:38} {work()}", flush=True)
        except (SystemExit, Exception) as failure:  # noqa: BLE001
            self.failures += 1
            print(f"  {name:38} FAILED: {failure}", flush=True)

    def train(self, model: str, flags: str, interrupted: bool = False) -> Path:
        """The same flags give the same folder, which is not trained twice."""
        (dataset, own), out = MODELS[model], self.scratch / f"{model} {flags}"
        command: list[str | Path] = [
            TRAINER,
            "train",
            *own.split(),
            "--data",
            KIT / dataset,
            "--out",
            out,
            *flags.split(),
        ]
        if interrupted:
            with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as first:
                while first.poll() is None and not (out / "metrics.jsonl").exists():
                    time.sleep(0.001)
                first.send_signal(signal.SIGUSR1)
            if first.returncode != 128 + signal.SIGUSR1:
                sys.exit(f"a signal ended it with status {first.returncode}")
        run(*command)
        return out

    def losses(self, model: str, precision: str, more: str = "", interrupted: bool = False) -> str:
        steps = "--steps 4 --batch-size 4" if self.is_rehearsal else "--steps 12 --batch-size 32"
        flags = f"{steps} --dropout 0 --warmup 0 --lr 0.00005"
        due = training_lines(self.train(model, f"{flags} --device cpu --precision f32"))
        found = training_lines(
            self.train(model, f"--device {self.device} --precision {precision} {flags} {more}", interrupted)
        )
        keys = [key for key in due[0] if key.endswith(("_loss", "_norm")) and due[0][key] is not None]
        worst = max(abs(ours[key] / cpus[key] - 1) for ours, cpus in zip(found, due, strict=True) for key in keys)
        return within(worst, TOLERANCES[precision], "of the losses and gradient norms")

    def surprisals(self, model: str) -> str:
        import pyarrow.parquet

        steps = "--steps 4 --batch-size 4" if self.is_rehearsal else "--steps 200"
        trained = self.train(model, f"{steps} --warmup 0 --device {self.device}")

        def bits(device: str) -> list[float]:
            out = Path(tempfile.mkdtemp(dir=self.scratch))
            beam = [] if model.startswith(("tpt", "rnng")) else ["--beam", "20"]
            sample = "3" if self.is_rehearsal else "40"
            run(TRAINER, "evaluate", trained, "--device", device, "--out", out, "--sample", sample, *beam)
            return list(pyarrow.parquet.read_table(next(out.glob("eval/*/words.parquet")))["surprisal"].to_pylist())

        gaps = sorted(abs(ours - cpus) for ours, cpus in zip(bits(self.device), bits("cpu"), strict=True))
        # Rounding can swap two hypotheses at the edge of a beam.
        worst = gaps[-1] if model.startswith("tpt") else gaps[len(gaps) * 9 // 10]
        return within(worst, TOLERATED_BITS, f"bits on {len(gaps)} words, at most {gaps[-1]:.1e}")

    def agreement(self) -> None:
        print(f"{self.device} against the CPU in f32")
        for model in MAIN_MODELS if self.is_rehearsal else MODELS:
            for precision in TOLERANCES if model in MAIN_MODELS else ["f32"]:
                self.report(f"{model}, {precision}", partial(self.losses, model, precision))
                if not model.startswith("rnng") and precision != "tf32":
                    self.report(
                        f"{model}, {precision}, graphs", partial(self.losses, model, precision, "--cuda-graphs")
                    )
            self.report(f"{model}, surprisals", partial(self.surprisals, model))
        self.report(
            "tpt, graphs, split passes", partial(self.losses, "tpt", "f32", "--cuda-graphs --micro-batch-tokens 50")
        )
        for model in MAIN_MODELS:
            self.report(f"{model}, stopped and resumed", partial(self.losses, model, "f32", "--save-every 99", True))
        if not self.is_rehearsal:
            self.report("NCCL, on one GPU", self.nccl)

    def nccl(self) -> str:
        verdict = run(TRAINER, "doctor", "--device", self.device).splitlines()[-1]
        return "works" if "works on this one" in verdict else sys.exit(verdict)

    def contestants(self, setting: Setting) -> Iterator[tuple[str, Callable[[Path], Timed]]]:
        """Each is timed, and leaves a trace of other steps."""
        dataset = KIT / "dependency"

        def ours(flags: list[str], weight: float, trace: Path) -> Timed:
            espalier(TRAINER, dataset, setting, *flags, "--profile", trace, weight=weight)
            return espalier(TRAINER, dataset, setting, *flags, weight=weight)

        yield "Espalier", partial(ours, [], 0.1)
        yield "Espalier, --cuda-graphs", partial(ours, ["--cuda-graphs"], 0.1)
        yield "Espalier, lambda 0", partial(ours, [], 0)
        for recipe in ("authors", "tuned"):
            yield f"PyTorch, {recipe}", partial(pytorch, recipe, dataset, setting, "--profile")

    def speed(self) -> None:
        setting, rates = usual_setting(TRAINER, self.device), []
        if self.is_rehearsal:
            setting = setting._replace(size="small", batch_size=4, steps=2)

        def described(contestant: Callable[[Path], Timed]) -> str:
            trace = self.scratch / "trace.json"
            rate, peak = contestant(trace)
            rates.append(rate)
            memory = f"{peak / 1e9:.1f} GB" if peak else "no GPU memory"
            return f"{rate:9.0f} tokens/s, {memory}; the first is {rates[0] / rate:.2f} times that\n{summary(trace)}"

        def rnng() -> str:
            flags = "--steps 4 --batch-size 4" if self.is_rehearsal else "--steps 60 --size base"
            return f"{training_rate(self.train('rnng', f'{flags} --device {self.device}'), 2)[0]:9.0f} words/s"

        print(f"Speed: {setting}")
        for name, contestant in self.contestants(setting):
            self.report(name, partial(described, contestant))
        self.report("Espalier's RNNG", rnng)


def within(difference: float, tolerance: float, unit: str) -> str:
    text = f"differs by {difference:.1e} {unit}"
    if not difference <= tolerance:
        sys.exit(f"{text}, and {tolerance} is tolerated")
    return text


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda", help="cpu rehearses, on a few small steps")
    device, start = parser.parse_args().device, time.perf_counter()
    torch, *others = map(find_spec, ("torch", "transformers", "pyarrow"))
    if not (torch and torch.origin and all(others)):
        sys.exit(f"{sys.executable} needs PyTorch 2.11, Transformers and pyarrow. Name another with PYTHON=.")
    os.environ["LIBTORCH"] = str(Path(torch.origin).parent)
    print(run(TRAINER, "doctor", "--device", device))
    with tempfile.TemporaryDirectory() as scratch:
        check = Check(device, Path(scratch))
        check.agreement()
        check.speed()
    print(f"{check.failures} failed, in {time.perf_counter() - start:.0f} seconds")
    sys.exit(check.failures > 0)


if __name__ == "__main__":
    main()
