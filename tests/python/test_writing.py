"""No program that writes a file leaves half of one, or harms one that is there."""

import json
import os
import pickle
import resource
import shutil
import signal
import subprocess
import sys

import pytest

from programs import PROGRAM, ROOT, assert_failed

NAMES = ROOT / "weights/names.safetensors"
OLD = (ROOT / "tests/fixtures/squared.safetensors").read_bytes()
# Root may write anywhere until it gives that up.
UNPRIVILEGED = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []


@pytest.fixture(params=["microgpt convert", "convert.py", "train.py"])
def command(request, tmp_path):
    """All but the output's name. The input lies outside the `folder`."""
    source = tmp_path / "in"
    if request.param == "microgpt convert":
        shutil.copy(NAMES, source)
        return [PROGRAM, "convert", source]
    if request.param == "convert.py":
        source.write_bytes(pickle.dumps({"wte": [[0.5] * 1000]}))
        return [sys.executable, ROOT / "weights/convert.py", source]
    source.write_text("ab\nba\n")
    return [sys.executable, ROOT / "weights/train.py", "--steps=1", "--batch=1", source]


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "folder").mkdir()
    (tmp_path / "folder/out").write_bytes(OLD)
    return tmp_path / "folder"


def run(words, **keywords):
    return subprocess.run(words, capture_output=True, text=True, check=False, **keywords)


def assert_untouched(folder):
    assert os.listdir(folder) == ["out"]
    assert (folder / "out").read_bytes() == OLD


def test_a_write_that_fails_halfway_keeps_the_old_file(command, folder):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    assert_failed(run([*command, folder / "out"], preexec_fn=limit_file_size), "File too large")
    assert_untouched(folder)


@pytest.mark.parametrize("locked", [".", "out"])
def test_a_read_only_folder_or_file_is_refused(command, folder, locked):
    (folder / locked).chmod(0o555)
    assert_failed(run([*UNPRIVILEGED, *command, folder / "out"]), "cannot write")
    assert_untouched(folder)


def test_a_link_is_followed_and_the_permissions_are_kept(command, folder, tmp_path):
    (folder / "out").chmod(0o640)
    (tmp_path / "link").symlink_to("folder/out")
    assert run([*command, tmp_path / "link"]).returncode == 0
    assert (tmp_path / "link").is_symlink()
    assert os.listdir(folder) == ["out"]
    assert (folder / "out").read_bytes() != OLD
    assert (folder / "out").stat().st_mode & 0o777 == 0o640


def test_a_folder_is_not_replaced(command, folder):
    assert_failed(run([*command, folder]), str(folder))
    assert_untouched(folder)


def test_a_link_to_the_input_does_not_harm_it(command, tmp_path):
    source = command[-1]
    if source.read_bytes() == NAMES.read_bytes():  # a model file may be converted in place, and nothing else
        source.write_bytes(source.read_bytes().replace(b"microgpt_cuda", b"somebody_else"))
    before = source.read_bytes()
    (tmp_path / "link").symlink_to(source)
    assert_failed(run([*command, tmp_path / "link"]), "name another")
    assert source.read_bytes() == before


def test_a_signal_during_convert_leaves_a_whole_file(folder, tmp_path):
    floats = 256 * (2 * 27 + 16 + 12 * 8 * 256)
    (tmp_path / "raw").write_bytes(bytes(4 * floats))  # 25 MB, so that the write lasts
    words = [PROGRAM, "convert", tmp_path / "raw", folder / "out"]
    with subprocess.Popen([*words, "--raw-order=head-last", "--raw-width=256", "--raw-layers=8"]) as process:
        while os.listdir(folder) == ["out"] and process.poll() is None:
            pass
        process.terminate()
    assert os.listdir(folder) == ["out"]
    with (folder / "out").open("rb") as file:
        assert "wte" in json.loads(file.read(int.from_bytes(file.read(8), "little")))
        assert len(file.read()) == 4 * floats


@pytest.mark.parametrize("number", [signal.SIGHUP, signal.SIGINT, signal.SIGTERM])
def test_a_signal_during_a_script_s_write_takes_effect_after_it(folder, number):
    program = (
        "import os, pathlib, signal, sys, output_file;"
        f"signal.signal({number:d}, signal.SIG_DFL);"  # under nohup or in the background, it starts ignored
        f"os.fsync = lambda _: os.kill(os.getpid(), {number:d});"
        "output_file.write(pathlib.Path(sys.argv[1]), b'new')"
    )
    assert run([sys.executable, "-c", program, folder / "out"], cwd=ROOT / "weights").returncode == -number
    assert os.listdir(folder) == ["out"]
    assert (folder / "out").read_bytes() == b"new"
