"""The Python in the manual, and the benchmark's script."""

import re
import subprocess
import sys

import pytest

from microgpt_cuda import why_no_gpu
from serving import ROOT, SMOL, Server


def blocks(page):
    return re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


@pytest.mark.parametrize(("page", "count"), [("README.md", 1), ("docs/python.md", 2)])
def test_a_pages_engine_answers(page, count, smol_folder, capsys):
    exec("".join(blocks(page)[:count]).replace(SMOL, str(smol_folder)), {"__name__": __name__})
    assert re.search(r"\w+ \w+", capsys.readouterr().out)


@pytest.mark.skipif(why_no_gpu() is not None, reason="there is no GPU")
def test_the_operators_example_computes_its_layer():
    torch = pytest.importorskip("torch")
    names = {}
    exec(blocks("docs/python.md")[2], names)
    expected = names["layer"](torch.nn.functional.rms_norm(names["x"], [4096], eps=1e-5))
    torch.testing.assert_close(names["out"], expected, rtol=0, atol=0.01)


def test_the_servers_example_is_answered(scripted_folder, capsys):
    with Server(scripted_folder, "--context", 20) as server:
        exec(blocks("docs/server.md")[0].replace("8080", str(server.port)), {})
    assert capsys.readouterr().out.startswith("zzz")


def test_the_benchmark_times_every_caller(scripted_folder):
    command = [sys.executable, "bench/clients.py", scripted_folder, "--runs=1", "--max-tokens=4"]
    table = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True).stdout
    rows = re.findall(r"^\| ([^|]+) \| (\d+) \| [1-9]", table, re.MULTILINE)
    assert [streams for _, streams in rows] == ["1"] * 4 + ["64"] * 3
