#!/usr/bin/env python3
"""Writes the benchmark's JSON into Markdown pages, as tables.

A table replaces what stands between the lines `<!-- table: NAME -->` and `<!-- end table -->`. NAME is
machine, small, steps, decode, drafted, forward, latency, an operator's name in microgpt::ops, or such a name
and then _languages.
"""

import argparse
import json
import re
import sys
from pathlib import Path
from typing import Any

Row = dict[str, Any]
Cells = dict[str, str]  # one line of a table, by heading

MARKED = re.compile(r"(<!-- table: (\w+) -->\n)(?:(?!<!-- table:).)*?(<!-- end table -->)", re.DOTALL)
FLUSH_LEFT = {"GPU", "PyTorch's version", "Row", "Workload", "What runs", "Unit", "Step", "What changed"}
OURSELVES = "no overlap"

SMALL = {
    "micro.naive": "`naive`",
    "micro.graph": "`graph`",
    "micro.persistent_block": "`block`",
    "micro.persistent_warp": "`warp`: nothing precomputed",
    "micro.persistent": "`folded`",
    "micro.persistent_top_k": "`folded`, top-k 5",
    "micro.persistent_top_p": "`folded`, top-p 0.9",
    "micro.cpu": "`cpu`, on one of the host's cores",
    "micro.many": "`thread`: 100 million samples over many streams, left in GPU memory",
    "char.3x16": "`block`: 3 layers, width 16, 4 heads, context 16, 27 tokens",
    "char.3x16_2heads": "The same with 2 heads",
    "char.4x64": "`block`: 4 layers, width 64, 4 heads, context 64, 65 tokens; the weights stream from L2",
}
STEPS = {
    "micro.naive": ("`naive`", ""),
    "micro.graph": ("`graph`", "The host no longer starts each kernel or reads each token"),
    "micro.persistent_warp": (
        "`persistent`, `warp`",
        "No launches, and weights on the chip. **This is what one launch buys**",
    ),
    "micro.persistent": (
        "`persistent`, `folded`",
        "The same maths in a shorter chain. **This is what tuning buys**",
    ),
}
OPERATORS = {
    "residual_norm": "{rows} x {width}, {type}, {residual} residual",
    "linear": "M {m}, N {n}, K {k}, {type}, {layout}",
    "linear_w4": "M {m}, N {n}, K {k}, {type}",
    "rope_append": "{tokens} x ({query_heads} + 2 x {kv_heads}) x {head_size}, {layout}",
    "softmax_top_k": "{rows} x {vocabulary}, k {k}, {type}",
    "sample": "{rows} x {vocabulary}, T {temperature:.2g}, k {top_k}, p {top_p:.2g}",
}


def figure_cell(figure: float | str, digits: int, is_bold: bool) -> str:
    """A text stands for a failure."""
    if isinstance(figure, str):
        return "failed"
    bold = "**" if is_bold else ""
    return f"{bold}{figure:,.{digits}f}{bold}"


def peer_cells(row: Row, digits: int) -> Cells:
    """A peer that beats us is in bold."""

    def wins(peer: str, figure: float | str) -> bool:
        if peer == OURSELVES or isinstance(figure, str):
            return False
        return bool(figure < row["value"] if row["unit"] == "us" else figure > row["value"])

    peers = row.get("peers", {})
    return {peer: figure_cell(figure, digits, wins(peer, figure)) for peer, figure in peers.items()}


def small_cells(row: Row) -> Cells:
    return {
        "Row": f"`{row['name']}`",
        "Tokens a second": f"{row['value']:,.0f}",
        "Spread": f"{row['spread']:.1%}",
        "What runs": SMALL.get(row["name"]) or row["detail"],
    }


def step_cells(row: Row) -> Cells:
    step, change = STEPS[row["name"]]
    return {"Step": step, "A token takes": f"{1e6 / row['value']:.3g} µs", "What changed": change}


def decode_cells(row: Row) -> Cells:
    return {
        "Row": f"`{row['name']}`",
        "Tokens a second": f"{row['value']:,.0f}",
        "Of bandwidth": f"{row['share']:.0%}",
        "First token, ms": f"{row['first_token_us'] / 1e3:,.2f}",
        "At a context of 1,000": f"{row['at_context_1000']:,.0f}",
    } | peer_cells(row, 0)


def drafted_cells(row: Row) -> Cells:
    return {
        "Row": f"`{row['name']}`",
        "Tokens a second": f"{row['value']:,.0f}",
        "With drafts off": f"{row['drafts_off']:,.0f}",
        "Tokens a step": f"{row['tokens_a_step']:.2f}",
        "Workload": "{tokens:,} tokens of {answers} answers".format(**row),
    } | peer_cells(row, 0)


def forward_cells(row: Row) -> Cells:
    return {
        "Row": f"`{row['name']}`",
        "Workload": "{prompts} x {prompt_length} tokens".format(**row["model"]),
        "µs": f"{row['value']:,.0f}",
    } | peer_cells(row, 0)


def latency_cells(row: Row) -> Cells:
    return {
        "Row": f"`{row['name']}`",
        "Median": f"{row['value']:,.0f}",
        "Unit": "µs" if row["unit"] == "us" else "tokens a second",
        "Spread": f"{row['spread']:.1%}",
        "What runs": row["detail"],
    } | peer_cells(row, 0)


def operator_cells(row: Row) -> Cells:
    return {
        "Row": f"`{row['name']}`",
        "Workload": OPERATORS[row["shape"]["operator"]].format(**row["shape"]),
        "µs": f"{row['value']:,.2f}",
        "GB/s": f"{row['gb_per_s']:,.0f}",
        "Of bandwidth": f"{row['bandwidth_share']:.0%}",
    } | peer_cells(row, 2)


def language_cells(row: Row) -> Cells:
    """The plain kernel beside the tuned ones, of which the fastest is in bold."""
    times = {"Plain CUDA": row["peers"]["plain"]} | row["languages"]
    best = min(figure for figure in times.values() if not isinstance(figure, str))
    cells = {name: figure_cell(figure, 2, figure == best) for name, figure in times.items()}
    return {"Row": f"`{row['name']}`"} | cells


def tables_of(report: dict[str, Any]) -> dict[str, list[Cells]]:
    tables: dict[str, list[Cells]] = {}
    for row in report["rows"]:
        if "shape" in row:
            name, cells = row["shape"]["operator"], operator_cells(row)
        elif "drafts_off" in row:
            name, cells = "drafted", drafted_cells(row)
        elif "workload" in row:
            name, cells = "latency", latency_cells(row)
        elif "model" in row and row["model"]["new_tokens"]:
            name, cells = "decode", decode_cells(row)
        elif "model" in row:
            name, cells = "forward", forward_cells(row)
        elif row["name"] == "memory.read":
            name, cells = "machine", {"GPU": report["gpu"], "`memory.read`, GB/s": f"{row['value']:,.0f}"}
            cells["PyTorch's version"] = report.get("pytorch", "")
        else:
            name, cells = "small", small_cells(row)
        tables.setdefault(name, []).append(cells)
        if "languages" in row:
            tables.setdefault(f"{name}_languages", []).append(language_cells(row))
        if row["name"] in STEPS:
            tables.setdefault("steps", []).append(step_cells(row))
    return tables


def markdown(table: list[Cells]) -> str:
    headings = list(dict.fromkeys(heading for cells in table for heading in cells))
    lines = [headings, ["---" if heading in FLUSH_LEFT else "---:" for heading in headings]]
    lines += [[cells.get(heading, "") for heading in headings] for cells in table]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def write_tables(results: Path, pages: list[Path]) -> None:
    tables = tables_of(json.loads(results.read_text()))
    texts = {page: page.read_text(encoding="utf-8") for page in pages}
    marked = {match[2] for text in texts.values() for match in MARKED.finditer(text)}
    if missing := sorted(marked - tables.keys()):
        raise ValueError(f"{results} has no rows of {', '.join(missing)}; run all of microgpt_bench on a GPU")
    if missing := sorted((tables.keys() & OPERATORS.keys()) - marked):
        raise ValueError(f"the pages have no markers for {', '.join(missing)}; see --help")
    for page, text in texts.items():
        filled = MARKED.sub(lambda match: f"{match[1]}\n{markdown(tables[match[2]])}\n{match[3]}", text)
        if filled != text:
            page.write_text(filled, encoding="utf-8")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, help="the benchmark's JSON")
    parser.add_argument("pages", type=Path, nargs="+", help="the Markdown files to rewrite")
    arguments = parser.parse_args()
    try:
        write_tables(arguments.results, arguments.pages)
    except (OSError, ValueError) as failure:
        sys.exit(f"tables.py: {failure}")
