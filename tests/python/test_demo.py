"""What scripts/demo asks of CMake, seen through programs that only say how they were called."""

import os
import shutil
import subprocess

import pytest

from programs import ROOT


@pytest.mark.parametrize(("has_gpu", "use_cuda"), [(True, "ON"), (False, "OFF")])
def test_the_demo_builds_what_will_run_and_shows_progress(tmp_path, has_gpu, use_cuda):
    shutil.copytree(ROOT / "scripts", tmp_path / "scripts")
    programs = tmp_path / "build/bin"
    programs.mkdir(parents=True)
    for name, body in {
        "nvidia-smi": f"exit {0 if has_gpu else 9}",
        "dpkg-query": "printf installed",
        # The build lasts until the script has slept twice, and so has spoken between.
        "cmake": 'echo "cmake $*"; [ "$1" != --build ] || until [ -e twice ]; do /bin/sleep 0.01; done',
        "sleep": "[ ! -e once ] || touch twice; touch once; /bin/sleep 0.01",
        "microgpt_compare": "echo compared",
    }.items():
        (programs / name).write_text(f"#!/bin/sh\n{body}\n")
        (programs / name).chmod(0o755)
    environment = os.environ | {"PATH": f"{programs}:{os.environ['PATH']}"}
    output = subprocess.check_output(
        [tmp_path / "scripts/demo", "-DMORE"], env=environment, text=True, timeout=60
    )
    assert f"-DMICROGPT_USE_CUDA={use_cuda} -DMORE\n" in output
    assert ("No NVIDIA GPU" in output) != has_gpu
    assert "Still compiling" in output
    assert "compared\n" in output
