import json

from programs import ROOT, assert_failed, script


def test_the_chart_in_the_docs_shows_the_recorded_results(tmp_path):
    results = ROOT / "docs/results.json"
    assert script("bench/chart.py", results, tmp_path / "chart.svg").returncode == 0
    rows = {row["name"]: row for row in json.loads(results.read_text())["rows"]}
    shown = [rows[f"micro.{name}"]["value"] for name in ("naive", "graph", "persistent_warp", "persistent")]
    for model in ("gpt2", "smollm2", "gemma3", "qwen3", "llama1b"):
        row = rows[f"{model}.persistent"]
        shown += [row["value"], *(rate for peer, rate in row["peers"].items() if peer != "transformers")]
    for picture in (tmp_path / "chart.svg", ROOT / "docs/speed.svg"):
        assert [rate for rate in shown if f">{rate:,.0f}" not in picture.read_text()] == []


def test_results_without_peers_are_drawn(tmp_path):
    report = json.loads((ROOT / "docs/results.json").read_text())
    for row in report["rows"]:
        row["peers"] = {"llama.cpp": "failed: out of memory"}
    (tmp_path / "alone.json").write_text(json.dumps(report))
    result = script("bench/chart.py", tmp_path / "alone.json", tmp_path / "chart.svg")
    assert (result.returncode, result.stderr) == (0, "")


def test_results_without_the_gpu_rows_are_refused(tmp_path):
    (tmp_path / "cpu.json").write_text('{"gpu": "none", "rows": []}')
    assert_failed(script("bench/chart.py", tmp_path / "cpu.json", tmp_path / "chart.svg"), "micro.naive")
