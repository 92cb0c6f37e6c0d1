"""The package and the server do what each release did. tests/released/README.md describes the files."""

import json
import shlex
import subprocess
import sys
from functools import reduce

import pytest

from serving import ROOT, Server, events

RELEASED = ROOT / "tests/released"
EXCHANGES = [
    pytest.param(path.parent, exchange, id=f"{path.parent.name} {exchange['name']}")
    for path in sorted(RELEASED.glob("*/requests.jsonl"))
    for exchange in map(json.loads, path.read_text(encoding="utf-8").splitlines())
]
PIECES = {"text", "content", "reasoning_content", "arguments"}  # the strings that a stream sends in parts


def joined(earlier, later, key=None):
    """Two chunks of one choice's stream as one, since the clock decides where a stream is cut."""
    if isinstance(earlier, dict) and isinstance(later, dict):
        return earlier | {name: joined(earlier.get(name), value, name) for name, value in later.items()}
    if earlier and later and isinstance(earlier, list):
        return [joined(*pair) for pair in zip(earlier, later, strict=True)]
    if earlier and later and key in PIECES:
        return earlier + later
    return earlier if earlier is not None and later in (None, [], "") else later


def reply_to(exchange):
    """The status and the JSON that a new server gives."""
    with Server(*shlex.split(exchange["arguments"])) as server:
        status, text = server.ask(exchange["path"], exchange.get("body"), exchange.get("headers"))
    if text.startswith("data: "):
        return status, reduce(joined, events(text))
    return status, json.loads(text) if "reply" in exchange else None


def assert_holds(actual, recorded):
    """An object may have gained keys, and the last digits of a sum depend on the processor."""
    if isinstance(recorded, dict):
        for key, value in recorded.items():
            assert_holds(actual[key], value)
    elif isinstance(recorded, list):
        for pair in zip(actual, recorded, strict=True):
            assert_holds(*pair)
    elif isinstance(recorded, float):
        assert actual == pytest.approx(recorded, rel=1e-5, abs=2e-4)
    else:
        assert actual == recorded


@pytest.mark.parametrize(("release", "exchange"), EXCHANGES)
def test_a_released_request_gets_the_reply_that_it_got(release, exchange, monkeypatch):
    monkeypatch.chdir(release)
    status, reply = reply_to(exchange)
    assert status == exchange["status"], reply
    assert_holds(reply, exchange.get("reply"))


@pytest.mark.parametrize(
    "program", sorted(RELEASED.glob("*/*.py")), ids=lambda path: f"{path.parent.name} {path.name}"
)
def test_a_released_program_prints_what_it_printed(program):
    command = [sys.executable, "-X", "utf8", program]
    output = subprocess.check_output(command, cwd=program.parent, encoding="utf-8")
    assert output == program.with_suffix(".txt").read_text(encoding="utf-8")
