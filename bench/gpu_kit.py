"""Packs all that gpu_check.py needs beside PyTorch: the stripped trainer, two datasets with tokenizers, the scripts."""

import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

from programs import programs_and_corpus, run

MOST_BYTES = 45e6


def main() -> None:
    programs, corpus = programs_and_corpus(__doc__)
    archive = programs.parent / "gpu-kit.tar.xz"
    with tempfile.TemporaryDirectory(dir=archive.parent) as scratch:
        kit, packed = Path(scratch, "gpu-kit"), Path(scratch, archive.name)
        shutil.copytree(Path(__file__).parent, kit, ignore=shutil.ignore_patterns("__pycache__", ".*"))
        for name in ("espalier-trainer", "espalier-trainer-engine"):
            run("strip", "-o", kit / name, programs / name)
        for structure, tokenizer in (("dependency", "gpt2"), ("flat-pos", "words")):
            flags = ["--structure", structure, "--tokenizer", tokenizer]
            run(programs / "espalier-pipeline", "preprocess", corpus, *flags, "--out", kit / structure)
        with tarfile.open(packed, "w:xz", preset=1) as tar:
            tar.add(kit, kit.name)
        if packed.stat().st_size > MOST_BYTES:
            sys.exit(f"The kit would take over {MOST_BYTES / 1e6:.0f} MB. Give a smaller CORPUS.")
        packed.replace(archive)
    print(f"{archive}: {archive.stat().st_size / 1e6:.1f} MB")


if __name__ == "__main__":
    main()
