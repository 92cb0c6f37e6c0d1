"""What the command does with pipes, terminals, pickles and memory."""

import json
import os
import pickle
import pty
import shlex
import subprocess
import sys

import pytest

import model_file
from large_gpt2 import write_large_gpt2
from programs import PROGRAM, ROOT, assert_failed, microgpt, run

ENDLESS = [PROGRAM, "generate", "-n", str(10**15)]


def test_a_closed_pipe_ends_the_command_with_no_error():
    with subprocess.Popen(ENDLESS, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        process.stdout.close()
        assert process.stderr.read().splitlines()[-1].startswith(b"seed")
    assert process.returncode == 0


def test_a_terminal_shows_progress():
    screen, terminal = pty.openpty()
    with subprocess.Popen(ENDLESS, stdout=subprocess.DEVNULL, stderr=terminal) as process:
        os.close(terminal)
        shown = b""
        while b"%" not in shown:
            shown += os.read(screen, 100)
        process.kill()
    assert f"of {10**15} samples (0%".encode() in shown


def test_the_command_in_the_error_for_a_pickle_works(tmp_path):
    _, tokens, tensors = model_file.load(ROOT / "weights/names.safetensors")
    path = tmp_path / "it's a $model.pkl"
    path.write_bytes(pickle.dumps({"state_dict": tensors, "uchars": tokens[:-1], "best": float("inf")}))
    words = shlex.split(run(PROGRAM, "generate", path).stderr.split("with: ")[1])
    assert run(*words).returncode == 0
    assert microgpt("generate", words[-1], "--seed", 1) == microgpt("generate", "--seed", 1)


def test_a_terminal_gets_control_characters_spelled_out():
    gpt2 = ROOT / "tests/fixtures/folders/gpt2"
    text = "a\x1b[2J\x9b\x07\tb"
    generate = ["generate", gpt2, "--prompt", text, "--max-tokens", "1"]
    for words in (generate, [*generate, "-n2"], [*generate, "--json"], ["score", gpt2, "--file", "-"]):
        screen, terminal = pty.openpty()
        subprocess.run([PROGRAM, *words], input=text.encode(), stdout=terminal, check=True)
        shown = os.read(screen, 4096).decode()
        os.close(screen)
        os.close(terminal)
        if "--json" in words:
            assert "\x9b" not in shown
            assert json.loads(shown)["text"].startswith(text)
        else:
            assert "a\\x1b[2J\\u009b\\x07\tb" in shown
    assert microgpt(*generate).startswith(text)


def peak_bytes(*words):
    """The most memory that a call takes, and its result. A child's peak starts from its parent's."""
    small_parent = (
        "import resource, subprocess, sys;"
        "status = subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL).returncode;"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss); sys.exit(status)"
    )
    result = run(sys.executable, "-c", small_parent, PROGRAM, *words)
    return int(result.stdout) * 1024, result


def test_loading_a_folder_touches_little_memory(tmp_path):
    size = write_large_gpt2(tmp_path, vocabulary=2**20, context=2**20)
    peak, result = peak_bytes("tokenize", tmp_path, "--prompt-ids", 2**20 - 1)
    assert result.returncode == 0, result.stderr
    assert peak < size / 4


def test_logits_holds_only_some_rows(tmp_path):
    vocabulary, rows = 2**15, 1024
    write_large_gpt2(tmp_path, vocabulary, context=rows)
    peak, result = peak_bytes("logits", tmp_path, "--driver=cpu", "--prompt-ids", ",".join(["1"] * rows))
    assert result.returncode == 0, result.stderr
    assert peak < 4 * vocabulary * rows / 2


@pytest.mark.parametrize("model", ["weights/names.safetensors", "tests/fixtures/folders/llama"])
@pytest.mark.parametrize("words", ["generate --prompt-file", "generate --prompts-file", "score --file"])
def test_a_huge_prompt_is_refused_untokenized(tmp_path, model, words):
    (tmp_path / "huge").write_text("a" * 2 * 10**7 + "é", encoding="utf-8")
    command, option = words.split()
    peak, result = peak_bytes(command, ROOT / model, option, tmp_path / "huge")
    assert_failed(result, "20000002 bytes")
    assert peak < 10**8
