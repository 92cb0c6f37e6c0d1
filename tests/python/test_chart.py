import json

from programs import ROOT, assert_failed, script


def test_the_chart_in_the_docs_shows_the_recorded_results(tmp_path):
    results = ROOT / "docs/results.json"
    assert script("bench/chart.py", results, tmp_path / "chart.svg").returncode == 0
    rates = {row["name"]: row["value"] for row in json.loads(results.read_text())["rows"]}
    for picture in (tmp_path / "chart.svg", ROOT / "docs/drivers.svg"):
        for name in ("micro.naive", "micro.graph", "micro.persistent_warp", "micro.persistent"):
            assert f"{rates[name]:,.0f}" in picture.read_text()


def test_results_without_the_gpu_rows_are_refused(tmp_path):
    (tmp_path / "cpu.json").write_text('{"gpu": "none", "rows": []}')
    assert_failed(script("bench/chart.py", tmp_path / "cpu.json", tmp_path / "chart.svg"), "micro.naive")
