"""What the command does with signals, pipes, terminals and pickles."""

import json
import os
import pickle
import pty
import shlex
import signal
import subprocess

import model_file
from programs import ROOT, microgpt, run

PROGRAM = ROOT / "build/bin/microgpt"
ENDLESS = [PROGRAM, "generate", "-n", str(10**15)]


def test_ctrl_c_ends_the_output_after_a_whole_line():
    with subprocess.Popen([*ENDLESS, "--json"], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        output = process.stdout.readline()
        process.send_signal(signal.SIGINT)
        output += process.stdout.read()
        assert b"seed" in process.stderr.read()
    assert process.returncode == -signal.SIGINT
    assert output.endswith(b"\n")
    assert all("text" in json.loads(line) for line in output.splitlines())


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
