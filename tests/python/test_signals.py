"""Ctrl-C and SIGTERM end the command whatever it is doing, and leave its output whole.

The work here would take hours or has no reader, so a call that ends at all has been ended by the signal.
"""

import json
import select
import signal
import subprocess
import time

import pytest

from large_gpt2 import write_large_gpt2
from programs import PROGRAM

PATIENCE = 30  # seconds
LONG = 2**19  # tokens
ENDLESS = ["generate", "-n", 10**15, "--json"]

pytestmark = pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])


@pytest.fixture
def start():
    started = []

    def start_one(*words, inherited=signal.SIG_DFL):
        def inherit():
            for number in (signal.SIGINT, signal.SIGTERM):
                signal.signal(number, inherited)

        pipes = {name: subprocess.PIPE for name in ("stdin", "stdout", "stderr")}
        started.append(
            subprocess.Popen([PROGRAM, *map(str, words), "--driver=cpu"], preexec_fn=inherit, **pipes)
        )
        return started[-1]

    yield start_one
    for process in started:
        with process:
            process.kill()


@pytest.fixture
def slow_model(tmp_path):
    write_large_gpt2(tmp_path, vocabulary=267, context=LONG)
    return tmp_path


def await_output(process):
    assert select.select([process.stdout], [], [], PATIENCE)[0]


def finish(process, number):
    """The output's lines, each of which must be whole JSON, and standard error."""
    output, errors = process.communicate(timeout=PATIENCE)
    assert process.returncode == -number
    assert output.endswith(b"\n")
    return [json.loads(line) for line in output.splitlines()], errors.decode()


def test_every_sample_that_was_counted_is_out(start, number):
    process = start(*ENDLESS)
    await_output(process)
    process.send_signal(number)
    samples, errors = finish(process, number)
    tokens = sum(len(sample["tokens"]) + (sample["finish"] == "end") for sample in samples)
    assert f", {tokens} tokens" in errors


def test_a_reader_that_has_stalled_holds_nothing_up(start, number):
    process = start(*ENDLESS)
    await_output(process)
    time.sleep(0.5)  # so that the pipe fills
    process.send_signal(number)
    process.wait(PATIENCE)
    assert finish(process, number)[0]


def test_a_long_prompt_is_left_and_the_samples_before_it_are_out(start, slow_model, number):
    (slow_model / "prompts").write_text("a\nb\n" + "Q" * LONG)
    process = start("generate", slow_model, "--prompts-file", slow_model / "prompts", "--json", "--seed=5")
    assert [json.loads(process.stdout.readline())["text"][0] for _ in range(2)] == ["a", "b"]
    process.send_signal(number)
    process.send_signal(number)  # as `timeout` does
    output, errors = process.communicate(timeout=PATIENCE)
    assert (output, process.returncode) == (b"", -number)
    assert b"seed 5" in errors


def test_a_long_sample_among_several_is_left(start, slow_model, number):
    process = start("generate", slow_model, "-n2", "--prompt=a", "--max-tokens", LONG, "--raw-layers=1")
    assert b"ignored" in process.stderr.readline()  # the last thing before the samples
    process.send_signal(number)
    assert process.communicate(timeout=PATIENCE)[0] == b""
    assert process.returncode == -number


def test_one_long_sample_ends_its_line(start, slow_model, number):
    process = start("generate", slow_model, "--prompt=a", "--max-tokens", LONG)
    await_output(process)
    process.send_signal(number)
    output, errors = process.communicate(timeout=PATIENCE)
    assert (output[:1], output[-1:], process.returncode) == (b"a", b"\n", -number)
    assert b"seed" in errors


def test_logits_ends_after_a_whole_row(start, slow_model, number):
    (slow_model / "prompt").write_text("Q" * LONG)
    process = start("logits", slow_model, "--prompt-file", slow_model / "prompt")
    await_output(process)
    process.send_signal(number)
    output, _ = process.communicate(timeout=PATIENCE)
    assert process.returncode == -number
    assert {len(row) for row in json.loads(output.removesuffix(b",\n") + b"]")} == {267}


def test_a_reader_that_has_stalled_in_a_long_line_holds_nothing_up(start, tmp_path, number):
    write_large_gpt2(tmp_path, vocabulary=2**17, context=4)
    process = start("logits", tmp_path, "--prompt=a")
    await_output(process)
    process.send_signal(number)
    assert process.wait(PATIENCE) == -number


def test_a_signal_that_the_caller_ignores_stays_ignored(start, tmp_path, number):
    write_large_gpt2(tmp_path, vocabulary=2**17, context=4)
    process = start("logits", tmp_path, "--prompt=a", inherited=signal.SIG_IGN)
    await_output(process)
    process.send_signal(number)
    assert len(json.loads(process.communicate(timeout=PATIENCE)[0])[0]) == 2**17
    assert process.returncode == 0
