"""Every model on a device against the CPU. Each check gives a line to print, or exits with what is wrong."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from programs import run, training_lines

KIT = Path(__file__).parent
TRAINER = KIT / "espalier-trainer"
# Each model's dataset, and the flags that make it.
MODELS = {
    "tpt": ("dependency", "tpt --lambda 0.1"),
    "tpt, one head": ("dependency", "tpt --lambda 0.1 --heads 0 --reduce head-mean --rows words"),
    "tpt, lambda 0": ("gpt2", "tpt --lambda 0"),
    "tpt, replay, documents": ("text", "tpt --scaffold replay --context document --treebank dependency"),
    "tpt, modern": ("dependency", "tpt --lambda 0.1 --preset modern --muon-lr 0.001"),
    "rnng": ("words", "rnng"),
    "rnng, in-order": ("subwords", "rnng --order in-order"),
    "plm": ("subwords", "plm"),
    "plm-mask": ("subwords", "plm-mask"),
    "tg": ("subwords", "tg"),
    "treereg": ("subwords", "treereg --treereg-every 1"),
    "pushdown": ("subwords", "pushdown"),
    "dtg": ("dependency", "dtg"),
    "rnng, arcs": ("dependency", "rnng --order arc-standard"),
    "parser": ("both-trees", "parser --encoder encoder"),
}
# These are tried in every precision, stopped, and shared between two cards.
MAIN_MODELS = ("tpt", "rnng", "tg")
SCORED_MODELS = (*MAIN_MODELS, "rnng, in-order", "plm", "plm-mask", "pushdown", "dtg", "rnng, arcs")
# The largest relative difference in a loss or a gradient norm.
TOLERANCES = {"f32": 1e-3, "tf32": 1e-2, "bf16": 3e-2}
TOLERATED_BITS = {"f32": 0.002, "bf16": 0.3}
ON_THE_CPU = "--device cpu --precision f32"

Check = tuple[str, Callable[[], str]]


def within(difference: float, tolerance: float, unit: str) -> str:
    text = f"differs by {difference:.1e} {unit}"
    if not difference <= tolerance:
        sys.exit(f"{text}, and {tolerance} is tolerated")
    return text


def same_steps(found: Path, expected: Path, precision: str) -> str:
    pairs = list(zip(training_lines(found), training_lines(expected), strict=True))
    keys = [key for key, value in pairs[0][1].items() if key.endswith(("_loss", "_norm")) and value is not None]
    worst = max(abs(ours[key] / theirs[key] - 1) for ours, theirs in pairs for key in keys)
    return within(worst, TOLERANCES[precision], "of the losses and gradient norms")


def train(dataset: str, flags: str, out: Path, is_stopped: bool = False) -> Path:
    """A finished run is not trained again. Users go on without a speed-up that fails, but here that is a failure."""
    command: list[str | Path] = [TRAINER, "train", *flags.split(), "--data", dataset, "--out", out]
    if is_stopped:
        with subprocess.Popen(command, cwd=KIT, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as first:
            while first.poll() is None and not (out / "metrics.jsonl").exists():
                time.sleep(0.001)
            first.send_signal(signal.SIGUSR1)
        if first.returncode != 128 + signal.SIGUSR1:
            sys.exit(f"a signal ended it with status {first.returncode}")
    result = subprocess.run(command, cwd=KIT, capture_output=True, text=True, check=False)
    if result.returncode != 0 or "going on without" in result.stderr:
        sys.exit(result.stderr.strip())
    return out


class Agreement:
    def __init__(self, device: str, scratch: Path, is_rehearsal: bool) -> None:
        self.device, self.scratch, self.is_rehearsal = device, scratch, is_rehearsal
        steps = "--steps 4 --batch-size 4" if is_rehearsal else "--steps 12 --batch-size 32"
        self.compared = f"{steps} --dropout 0 --warmup 0 --lr 0.00005"
        # On a real machine the CPU works beside the card. Only one process at a time uses that, as some clusters demand.
        beside = ThreadPoolExecutor(1)
        threads = f"--threads {max(1, len(os.sched_getaffinity(0)) // 2)}"
        self.of_the_cpu = {
            model: beside.submit(self.train, model, f"{self.compared} {ON_THE_CPU} {threads}") for model in MODELS
        }

    def train(self, model: str, flags: str, is_stopped: bool = False) -> Path:
        dataset, own = MODELS[model]
        return train(dataset, f"{own} {flags}", self.scratch / f"{model} {flags}", is_stopped)

    def losses(self, model: str, precision: str, more: str = "", is_stopped: bool = False) -> str:
        device = "cuda" if "--nproc" in more else self.device
        found = self.train(model, f"--device {device} --precision {precision} {self.compared} {more}", is_stopped)
        return same_steps(found, self.of_the_cpu[model].result(), precision)

    def dropout_under_graphs(self) -> str:
        """Every step has one shape. The step after a stop is launched, and must draw what the unbroken run replays."""
        flags = f"tpt --steps 8 --dropout 0.5 --lr 0.00005 --cuda-graphs --device {self.device} --precision f32"
        resumed = train("one-batch", flags, self.scratch / "resumed", is_stopped=True)
        return same_steps(resumed, train("one-batch", flags, self.scratch / "unbroken"), "f32")

    def surprisals(self, model: str, precision: str) -> str:
        import pyarrow.parquet

        # An untrained model's hypotheses nearly tie, so a card's rounding would lead its search elsewhere.
        is_searched = not model.startswith("tpt")
        if is_searched and not self.is_rehearsal:
            trained = self.train(model, f"--steps 200 --warmup 0 --device {self.device}")
        else:
            trained = self.of_the_cpu[model].result()

        def bits(hardware: str) -> list[float]:
            out = self.scratch / f"scores {model} {hardware}"
            sample, beam = ("2", "5") if self.is_rehearsal else ("20", "20")
            flags = [*hardware.split(), "--sample", sample, *(["--beam", beam] if is_searched else [])]
            run(TRAINER, "evaluate", trained, "--out", out, *flags)
            return list(pyarrow.parquet.read_table(next(out.glob("eval/*/words.parquet")))["surprisal"].to_pylist())

        found, expected = bits(f"--precision {precision} --device {self.device}"), bits(ON_THE_CPU)
        gaps = sorted(abs(ours - cpus) for ours, cpus in zip(found, expected, strict=True))
        # Rounding can swap two hypotheses at the edge of a beam, and bf16's often does.
        worst = gaps[len(gaps) * (9 if precision == "f32" else 5) // 10] if is_searched else gaps[-1]
        return within(worst, TOLERATED_BITS[precision], f"bits on {len(gaps)} words, at most {gaps[-1]:.1e}")

    def checks(self, doctor: str) -> Iterator[Check]:
        for model in MODELS:
            yield f"{model}, f32", partial(self.losses, model, "f32")
            has_graphs, is_main = not model.startswith(("rnng", "parser")), model in MAIN_MODELS
            graphs, and_graphs = ("--cuda-graphs", ", graphs") if has_graphs else ("", "")
            if is_main:
                yield f"{model}, tf32", partial(self.losses, model, "tf32")
                yield f"{model}, bf16{and_graphs}, stopped", partial(self.losses, model, "bf16", graphs, True)
            if has_graphs:
                yield f"{model}, f32, graphs", partial(self.losses, model, "f32", "--cuda-graphs")
            if model in SCORED_MODELS:
                for precision in TOLERATED_BITS if is_main else ["f32"]:
                    yield f"{model}, surprisals, {precision}", partial(self.surprisals, model, precision)
        yield "tpt, graphs, split passes", partial(self.losses, "tpt", "f32", "--cuda-graphs --micro-batch-tokens 50")
        yield "tpt, dropout under graphs", self.dropout_under_graphs
        if self.device == "cpu":
            return
        said = {name: value for name, _, value in (line.partition(" ") for line in doctor.splitlines())}
        yield "NCCL, one GPU", lambda: "works" if "works on this one" in said["NCCL"] else sys.exit(said["NCCL"])
        if doctor.count(" GB free") < 2:
            yield "NCCL, two GPUs", lambda: "NOT RUN: there is one GPU"
        elif not said["MPI"].endswith(": installed"):
            yield "NCCL, two GPUs", lambda: f"NOT RUN: MPI is needed {said['MPI'].strip()}"
        else:
            for model in MAIN_MODELS:
                yield f"{model}, NCCL, two GPUs", partial(self.losses, model, "f32", "--nproc 2")
