"""The command does what each release did. tests/released/README.md describes the files."""

import hashlib
import json
import os
import re
import shlex
import subprocess

import pytest

from programs import PROGRAM, ROOT

RELEASES = sorted(path.parent for path in (ROOT / "tests/released").glob("*/SHA256SUMS"))
CALLS = [
    pytest.param(release, call, id=f"{release.name} {call['arguments']}")
    for release in RELEASES
    for call in map(json.loads, (release / "commands.jsonl").read_text(encoding="utf-8").splitlines())
]
REPLY = re.compile(r',"reply":"[^"]*"}$', re.MULTILINE)  # a key that 0.1.0's `generate --json` lacks
FRACTION = re.compile(r"-?\d+\.\d+")


@pytest.mark.parametrize(("release", "call"), CALLS)
def test_a_released_call_gives_what_it_gave(release, call):
    words = [PROGRAM, *shlex.split(call["arguments"])]
    environment = os.environ | call.get("environment", {})
    result = subprocess.run(
        words, input=call["input"].encode(), cwd=release, env=environment, capture_output=True, check=False
    )
    output = result.stdout.decode()
    assert result.returncode == call["status"], result.stderr
    if "lines" in call:  # of `info`, which may gain others
        assert set(call["lines"]) <= set(output.splitlines())
        return
    if release.name == "0.1.0":
        output = REPLY.sub("}", output)
    # The last digits of a sum depend on the processor.
    assert FRACTION.split(output) == FRACTION.split(call["output"])
    actual, expected = ([float(x) for x in FRACTION.findall(text)] for text in (output, call["output"]))
    assert actual == pytest.approx(expected, rel=1e-5, abs=2e-4)


def test_the_released_files_are_as_they_were():
    assert {"0.1.0", "0.2.0"} <= {release.name for release in RELEASES}
    for release in RELEASES:
        recorded = dict(line.split()[::-1] for line in (release / "SHA256SUMS").read_text().splitlines())
        files = [path for path in release.rglob("*") if path.is_file() and path.name != "SHA256SUMS"]
        found = {
            str(path.relative_to(release)): hashlib.sha256(path.read_bytes()).hexdigest() for path in files
        }
        assert found == recorded
