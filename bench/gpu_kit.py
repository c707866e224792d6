"""Packs all that gpu_check.py needs beside PyTorch: the stripped trainer, datasets with tokenizers, the scripts."""

import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

from programs import programs_and_corpus, run

MOST_BYTES = 45e6
# Each dataset's structure and tokenizer.
DATASETS = {
    "gpt2": ("dependency", "gpt2"),
    "dependency": ("dependency", "bpe:4096"),
    "words": ("flat-pos", "words"),
    "subwords": ("flat-pos", "bpe:4096"),
}


def main() -> None:
    programs, corpus = programs_and_corpus(__doc__)
    archive = programs.parent / "gpu-kit.tar.xz"
    with tempfile.TemporaryDirectory(dir=archive.parent) as scratch:
        kit, packed = Path(scratch, "gpu-kit"), Path(scratch, archive.name)
        shutil.copytree(Path(__file__).parent, kit, ignore=shutil.ignore_patterns("__pycache__", ".*"))
        for name in ("espalier-trainer", "espalier-trainer-engine"):
            run("strip", "-o", kit / name, programs / name)
        pipeline, train = programs / "espalier-pipeline", sorted(corpus.glob("*train*.conllu*"))
        if not train:
            sys.exit(f"{corpus} has no CoNLL-U file with `train` in its name. Give another CORPUS.")
        # A small dev split keeps the checks short.
        for name, (structure, tokenizer) in DATASETS.items():
            flags = ["--structure", structure, "--tokenizer", tokenizer, "--dev-sentences", "40"]
            run(pipeline, "preprocess", "--train", *train, *flags, "--out", kit / name)
        run(pipeline, "sample", Path(scratch, "sample"))
        shutil.copytree(Path(__file__).parents[1] / "trainer/tests/fixtures/encoders/bert", kit / "encoder")
        flags = ["--structure", "dependency", "--tokenizer", str(kit / "encoder"), "--for-parser", "--max-words", "9"]
        run(pipeline, "preprocess", Path(scratch, "sample"), *flags, "--out", kit / "both-trees")
        sentences = Path(scratch, "sample", "sample-train.conllu").read_text().split("\n\n")
        few = Path(scratch, "few.conllu")
        few.write_text("\n\n".join(sentences[:8]) + "\n\n")
        for name, structure in (("one-batch", "dependency"), ("text", "none")):
            flags = ["--structure", structure, "--tokenizer", str(kit / "dependency")]
            run(pipeline, "preprocess", "--train", few, "--dev", few, *flags, "--out", kit / name)
        with tarfile.open(packed, "w:xz", preset=1) as tar:
            tar.add(kit, kit.name)
        if packed.stat().st_size > MOST_BYTES:
            sys.exit(f"The kit would take over {MOST_BYTES / 1e6:.0f} MB. Give a smaller CORPUS.")
        packed.replace(archive)
    print(f"{archive}: {archive.stat().st_size / 1e6:.1f} MB")


if __name__ == "__main__":
    main()
