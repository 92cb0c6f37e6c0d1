import json
import shutil

from programs import ROOT, assert_failed, script

ROW = {
    "name": "linear.f16.m1",
    "value": 31.256,
    "unit": "us",
    "gb_per_s": 2886.1,
    "bandwidth_share": 0.931,
    "shape": {"operator": "linear", "type": "f16", "m": 1, "n": 11008, "k": 4096, "layout": "nk"},
    "peers": {"no overlap": 31, "plain": 1040.5, "cuBLAS": 30.5, "PyTorch": "failed: out of memory"},
}
SMALL = {"name": "micro.naive", "value": 20130.4, "unit": "tok/s", "spread": 0.0261, "detail": "on a GPU"}
PAGE = "Before.\n<!-- table: linear -->\nstale\n<!-- end table -->\nAfter.\n"


def render(folder, rows, page):
    (folder / "results.json").write_text(json.dumps({"gpu": "any", "rows": rows}))
    (folder / "page.md").write_text(page, encoding="utf-8")
    result = script("bench/tables.py", folder / "results.json", folder / "page.md")
    return result, (folder / "page.md").read_text(encoding="utf-8")


def lines_of(folder, name, rows):
    """The table's lines, without the rule under its headings."""
    result, page = render(folder, rows, PAGE.replace("linear", name))
    assert result.returncode == 0, result.stderr
    return [line for line in page.splitlines() if line.startswith("| ") and "---" not in line]


def test_the_tables_in_the_docs_show_the_recorded_results(tmp_path):
    pages = sorted(shutil.copytree(ROOT / "docs", tmp_path / "docs").glob("*.md"))
    result = script("bench/tables.py", ROOT / "docs/results.json", *pages)
    assert result.returncode == 0, result.stderr
    stale = [page.name for page in pages if page.read_bytes() != (ROOT / "docs" / page.name).read_bytes()]
    assert not stale, "run: bench/tables.py docs/results.json docs/*.md"


def test_small_models_give_a_rate_and_a_tokens_time(tmp_path):
    rows = [SMALL, SMALL | {"name": "char.new"}]
    assert lines_of(tmp_path, "small", rows)[1:] == [
        "| `micro.naive` | 20,130 | 2.6% | `naive` |",
        "| `char.new` | 20,130 | 2.6% | on a GPU |",
    ]
    assert lines_of(tmp_path, "steps", rows)[1:] == ["| `naive` | 49.7 µs |  |"]


def test_the_fastest_language_is_in_bold(tmp_path):
    row = ROW | {"languages": {"CUDA C++": 31.3, "Triton": 29.5, "CuTe DSL": "failed: x"}}
    result, page = render(tmp_path, [row], PAGE + PAGE.replace("linear", "linear_languages"))
    assert result.returncode == 0, result.stderr
    assert "| `linear.f16.m1` | 1,040.50 | 31.30 | **29.50** | failed |\n" in page


def test_the_machine_is_named_with_its_bandwidth(tmp_path):
    assert lines_of(tmp_path, "machine", [{"name": "memory.read", "value": 3126.2}])[1:] == [
        "| any | 3,126 |  |"
    ]


def test_large_models_take_whatever_peers_there_are_and_show_losses(tmp_path):
    alone = {"name": "a", "value": 5000.4, "unit": "tok/s", "model": {"new_tokens": 128}}
    alone |= {"share": 0.404, "first_token_us": 812, "at_context_1000": 4200}
    forward = {"name": "c", "value": 1500, "unit": "us", "peers": {"slow": 9000, "quick": 1400}}
    forward["model"] = {"prompts": 4, "prompt_length": 64, "new_tokens": 0}
    rows = [
        alone,
        alone | {"name": "b", "peers": {"slow": 90, "quick": 6000, "broken": "failed: x"}},
        forward,
    ]
    heading, *decode = lines_of(tmp_path, "decode", rows)
    assert heading.endswith("| At a context of 1,000 | slow | quick | broken |")
    assert decode == [
        "| `a` | 5,000 | 40% | 0.81 | 4,200 |  |  |  |",
        "| `b` | 5,000 | 40% | 0.81 | 4,200 | 90 | **6,000** | failed |",
    ]
    assert lines_of(tmp_path, "forward", rows)[1:] == ["| `c` | 4 x 64 tokens | 1,500 | 9,000 | **1,400** |"]


def test_drafted_rows_stand_beside_the_rate_without_drafts(tmp_path):
    row = {"name": "a", "value": 7000.4, "unit": "tok/s", "drafts_off": 3900, "tokens_a_step": 2.016}
    assert lines_of(tmp_path, "drafted", [row | {"answers": 24, "tokens": 1662}])[1:] == [
        "| `a` | 7,000 | 3,900 | 2.02 | 1,662 tokens of 24 answers |"
    ]


def test_a_table_replaces_what_stands_between_its_markers_and_shows_losses(tmp_path):
    rows = [SMALL, ROW, ROW | {"name": "other", "peers": {"plain": 40}}]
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
