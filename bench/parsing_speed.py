"""Times `annotate` beside spaCy's en_core_web_sm, if this Python has it, on the same raw text. Use a quiet machine."""

import json
import lzma
import os
import sys
import tempfile
import time
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from programs import best_in_turns, reference_folders, run

DOCUMENTS = 200


def espalier(trainer: Path, parser: Path, text: Path, precision: str) -> float:
    start = time.perf_counter()
    lines = run(trainer, "annotate", parser, text, "--precision", precision).splitlines()
    return sum(line.partition("\t")[0].isdigit() for line in lines) / (time.perf_counter() - start)


def spacys(text: Path) -> float:
    """It has a process for each core, and only the parts that give tags and trees."""
    import spacy

    start = time.perf_counter()
    model = spacy.load("en_core_web_sm", exclude=["ner", "lemmatizer"])
    paragraphs = (line for record in text.read_text().splitlines() for line in json.loads(record)["text"].splitlines())
    words = sum(map(len, model.pipe(paragraphs, n_process=len(os.sched_getaffinity(0)), batch_size=64)))
    return words / (time.perf_counter() - start)


def main() -> None:
    # Its processes would else each start a thread for each core.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    programs, (treebank, texts) = reference_folders(__doc__, "ud-english-ewt", "open-english")
    with tempfile.TemporaryDirectory() as scratch:
        text, folders = Path(scratch, "text.jsonl"), ["--data-folder", scratch, "--outputs", scratch]
        text.write_bytes(
            b"".join(lzma.decompress((texts / "train-0.jsonl.xz").read_bytes()).splitlines(True)[:DOCUMENTS])
        )
        # The work does not depend on how well it has learnt.
        flags = ["--corpus", str(treebank), "--steps", "30", "--warmup", "5", "--sample", "1", "--device", "cpu"]
        parser = Path(run(programs / "espalier", "train", "parser", *flags, *folders).splitlines()[-1])
        timed = partial(espalier, programs / "espalier-trainer", parser, text)
        rivals = {f"annotate, {precision}": partial(timed, precision) for precision in ("auto", "f32")}
        if find_spec("en_core_web_sm"):
            rivals["spaCy"] = partial(spacys, text)
        else:
            print(f"{sys.executable} lacks en_core_web_sm. Give SPACY_PYTHON one that has it.", file=sys.stderr)
        rates = dict(zip(rivals, best_in_turns(*rivals.values()), strict=True))
    print(f"Parsing {DOCUMENTS} passages of raw English, with the time to load the model")
    for name, rate in rates.items():
        print(
            f"  {name:17} {rate:9.0f} words/s"
            + (f"   {rate / rates['spaCy']:.2f} times spaCy" if "spaCy" in rates else "")
        )


if __name__ == "__main__":
    main()
