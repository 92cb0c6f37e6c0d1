import json

from programs import assert_failed, script

ROW = {
    "name": "linear.f16.m1",
    "value": 31.256,
    "gb_per_s": 2886.1,
    "bandwidth_share": 0.931,
    "shape": {"operator": "linear", "type": "f16", "m": 1, "n": 11008, "k": 4096, "layout": "nk"},
    "peers": {"no overlap": 31, "plain": 1040.5, "cuBLAS": 30.5, "PyTorch": "failed: out of memory"},
}
PAGE = "Before.\n<!-- table: linear -->\nstale\n<!-- end table -->\nAfter.\n"


def render(folder, rows, page):
    (folder / "results.json").write_text(json.dumps({"gpu": "any", "rows": rows}))
    (folder / "page.md").write_text(page, encoding="utf-8")
    result = script("bench/operator_tables.py", folder / "results.json", folder / "page.md")
    return result, (folder / "page.md").read_text(encoding="utf-8")


def test_a_table_replaces_what_stands_between_its_markers_and_shows_losses(tmp_path):
    rows = [{"name": "micro.cpu", "value": 1}, ROW, ROW | {"name": "other", "peers": {"plain": 40}}]
    result, page = render(tmp_path, rows, PAGE)
    assert result.returncode == 0
    ours = "M 1, N 11008, K 4096, f16, nk | 31.26 | 2,886 | 93%"
    assert page == PAGE.replace(
        "stale\n",
        "\n| Row | Workload | µs | GB/s | Of bandwidth | no overlap | plain | cuBLAS | PyTorch |\n"
        "| --- | --- | ---: | ---: | ---: | ---: | ---: | ---: | ---: |\n"
        f"| `linear.f16.m1` | {ours} | 31.00 | 1,040.50 | **30.50** | failed |\n"
        f"| `other` | {ours} |  | 40.00 |  |  |\n\n",
    )
    assert render(tmp_path, rows, page)[1] == page


def test_results_without_a_marked_operator_leave_the_page_as_it_is(tmp_path):
    result, page = render(tmp_path, [], PAGE)
    assert_failed(result, "no rows of linear")
    assert page == PAGE


def test_an_operator_that_the_page_would_leave_out_is_refused(tmp_path):
    assert_failed(render(tmp_path, [ROW], "<!-- table: linear -->\nNo end.\n")[0], "no markers for linear")
