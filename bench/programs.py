"""Running the programs that are timed and checked."""

import argparse
import json
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path


def run(*command: str | Path) -> str:
    """Gives the command's standard output. If it fails, so does this script, with its message."""
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        sys.exit(result.stderr.strip() or f"{command[0]} ended with status {result.returncode}")
    return result.stdout.strip()


def programs_and_corpus(description: str | None) -> tuple[Path, Path]:
    """A benchmark's command line."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("programs", type=Path, help="the folder with espalier-pipeline and espalier-trainer")
    parser.add_argument("corpus", type=Path, help="a CoNLL-U treebank's folder")
    arguments = parser.parse_args()
    if not arguments.corpus.is_dir():
        sys.exit(f"There is no treebank at {arguments.corpus}. Give one, such as UD English-EWT, with CORPUS=FOLDER.")
    return arguments.programs, arguments.corpus


def reference_folders(description: str | None, *parts: str) -> tuple[Path, list[Path]]:
    """The programs, and these folders of the reference's data. Without them the benchmark ends, and says so."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("programs", type=Path, help="the folder with espalier-pipeline and espalier-trainer")
    parser.add_argument("reference", type=Path, help=f"the folder whose data/ has {', '.join(parts)}")
    arguments = parser.parse_args()
    folders = [arguments.reference / "data" / part for part in parts]
    if missing := [str(folder) for folder in folders if not folder.is_dir()]:
        print(f"{parser.prog} times nothing, since there is no {' or '.join(missing)}", file=sys.stderr)
        sys.exit(0)
    return arguments.programs, folders


def best_in_turns(*rivals: Callable[[], float]) -> list[float]:
    """Each one's better rate in two rounds, since a shared machine's speed drifts from minute to minute."""
    rounds = [[rate() for rate in rivals] for _ in range(2)]
    return [max(rates) for rates in zip(*rounds, strict=True)]


def training_lines(folder: Path) -> list[dict[str, float]]:
    return [line for line in map(json.loads, (folder / "metrics.jsonl").read_text().splitlines()) if "step" in line]


def training_rate(folder: Path, warm_up_steps: int) -> tuple[float, str]:
    """A run's tokens/s after its first steps, and what it ran on."""
    lines = training_lines(folder)
    if len(lines) <= warm_up_steps:
        sys.exit("The treebank is too small to time. Give one such as UD English-EWT.")
    first, last = lines[warm_up_steps - 1], lines[-1]
    execution = json.loads((folder / "run.json").read_text())["execution"]
    rate = (last["tokens"] - first["tokens"]) / (last["seconds"] - first["seconds"])
    return rate, f"{execution['device']} with {execution['threads']} threads"
