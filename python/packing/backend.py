"""Builds the wheel: make gets libtorch and the crates' licences, and maturin does the rest."""

import os
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import maturin
from maturin import build_sdist

__all__ = ["build_sdist", "build_wheel"]


def build_wheel(
    wheel_directory: str, config_settings: Mapping[str, Any] | None = None, metadata_directory: str | None = None
) -> str:
    # pip hides the environment's own packages by PYTHONPATH, and its PyTorch would spare a download.
    environment = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "PYTHONNOUSERSITE")}
    environment["ESPALIER_PYTHON"] = sys.executable
    if subprocess.run(["make", "wheel-inputs"], env=environment, check=False).returncode != 0:
        sys.exit("The wheel needs Rust, a C++17 compiler and make. The lines above say what failed.")
    os.environ["MATURIN_NO_MISSING_BUILD_BACKEND_WARNING"] = "1"
    platform = "manylinux_2_28" if Path(".cargo/portable.toml").exists() else "linux"
    settings = {"maturin.build-args": f"--compatibility {platform}", **(config_settings or {})}
    return str(maturin.build_wheel(wheel_directory, settings, metadata_directory))
