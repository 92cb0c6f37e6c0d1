"""What the command does with signals, pipes, terminals, pickles and memory."""

import json
import math
import os
import pickle
import pty
import shlex
import signal
import subprocess
import sys

import model_file
from programs import PROGRAM, ROOT, microgpt, run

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


def test_loading_a_folder_touches_little_memory(tmp_path):
    source = ROOT / "tests/fixtures/folders/gpt2"
    config = json.loads((source / "config.json").read_text()) | {"vocab_size": 2**20, "n_positions": 2**20}
    (tmp_path / "config.json").write_text(json.dumps(config))
    with (source / "model.safetensors").open("rb") as file:
        tensors = json.loads(file.read(int.from_bytes(file.read(8), "little")))
    del tensors["__metadata__"]
    size = 0
    for name, tensor in tensors.items():
        if name.endswith(("wte.weight", "wpe.weight")):
            tensor["shape"][0] = 2**20
        tensor["data_offsets"] = [size, size := size + 4 * math.prod(tensor["shape"])]
    header = json.dumps(tensors).encode()
    with (tmp_path / "model.safetensors").open("wb") as file:
        file.write(len(header).to_bytes(8, "little") + header)
        file.truncate(file.tell() + size)  # 268 MB of zeros, which take no room on a disk

    # A child's peak starts from its parent's, so a small parent measures it.
    measure = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    result = run(sys.executable, "-c", measure, PROGRAM, "tokenize", tmp_path, "--prompt-ids", 2**20 - 1)
    assert result.returncode == 0, result.stderr
    assert int(result.stdout.split()[-1]) * 1024 < size / 4
