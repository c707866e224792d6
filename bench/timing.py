"""One timed training of a Tree-Planted Transformer, by Espalier or by a PyTorch recipe."""

import json
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from programs import run, training_rate


class Setting(NamedTuple):
    device: str
    precision: str
    size: str
    batch_size: int
    steps: int
    # On a GPU a new shape can come at any step, and its graph is captured then, so Espalier is timed over many more.
    is_long: bool

    def __str__(self) -> str:
        return f"{self.size}, {self.precision}, {self.batch_size} sentences a batch, {self.device}"

    def flags(self) -> list[str]:
        return f"--device {self.device} --size {self.size} --batch-size {self.batch_size}".split()


class Timed(NamedTuple):
    rate: float
    peak_gpu_bytes: int | None


def usual_setting(trainer: Path, device: str) -> Setting:
    """`base` in the precision that `auto` takes."""
    found = dict(line.split(maxsplit=1) for line in run(trainer, "doctor", "--device", device).splitlines())
    batch_size, steps = (32, 6) if found["device"] == "cpu" else (256, 24)
    return Setting(found["device"], found["precision"].split()[0], "base", batch_size, steps, found["device"] != "cpu")


def espalier(trainer: Path, dataset: Path, setting: Setting, *more: str | Path, weight: float = 0.1) -> Timed:
    warm_up, timed = (4 * setting.steps, 12 * setting.steps) if setting.is_long else (1, setting.steps)
    flags = f"--precision {setting.precision} --steps {warm_up + timed} --schedule constant"
    flags += f" --lambda {weight} --reduce pooled"
    with tempfile.TemporaryDirectory() as out:
        run(trainer, "train", "tpt", "--data", dataset, "--out", out, *setting.flags(), *flags.split(), *more)
        finished = json.loads(Path(out, "run.json").read_text())["finished"]
        return Timed(training_rate(Path(out), warm_up)[0], finished.get("peak_gpu_bytes"))


def pytorch(recipe: str, dataset: Path, setting: Setting, *more: str | Path) -> Timed:
    flags = ["--recipe", recipe, "--steps", str(setting.steps), *(["--bf16"] if setting.precision == "bf16" else [])]
    script = Path(__file__).with_name("tpt_baseline.py")
    return Timed(**json.loads(run(sys.executable, script, dataset, *setting.flags(), *flags, *more)))
