"""Running the programs that are timed and checked."""

import subprocess
import sys
from pathlib import Path


def run(*command: str | Path) -> str:
    """Gives the command's standard output. If it fails, so does this script, with its message."""
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        sys.exit(result.stderr.strip())
    return result.stdout.strip()
