"""Running the project's programs from a test. Build them first, with scripts/test."""

import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PROGRAM = ROOT / "build/bin/microgpt"


def run(*words):
    return subprocess.run([str(word) for word in words], capture_output=True, text=True, check=False)


def script(path, *words):
    return run(sys.executable, ROOT / path, *words)


def microgpt(*words):
    """Standard output of a call that must succeed."""
    result = run(PROGRAM, *words)
    assert result.returncode == 0, result.stderr
    return result.stdout


def assert_failed(result, cause):
    assert result.returncode == 1
    assert result.stderr.count("\n") == 1
    assert cause in result.stderr
