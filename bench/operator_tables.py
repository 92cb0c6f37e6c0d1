#!/usr/bin/env python3
"""Writes the operators' rows of the benchmark's JSON into a Markdown page, a table for each operator.

A table replaces what stands between `<!-- table: OPERATOR -->` and `<!-- end table -->`, where OPERATOR is
the function's name in microgpt::ops.
"""

import argparse
import json
import re
import sys
from pathlib import Path
from typing import Any

Row = dict[str, Any]

MARKED = re.compile(r"(<!-- table: (\w+) -->\n)(?:(?!<!-- table:).)*?(<!-- end table -->)", re.DOTALL)
WORKLOADS = {
    "residual_norm": "{rows} x {width}, {type}, {residual} residual",
    "linear": "M {m}, N {n}, K {k}, {type}, {layout}",
    "linear_w4": "M {m}, N {n}, K {k}, {type}",
    "rope_append": "{tokens} x ({query_heads} + 2 x {kv_heads}) x {head_size}, {layout}",
    "softmax_top_k": "{rows} x {vocabulary}, k {k}, {type}",
    "sample": "{rows} x {vocabulary}, T {temperature:.2g}, k {top_k}, p {top_p:.2g}",
}
OURSELVES = "no overlap"


def line(cells: list[str]) -> str:
    return f"| {' | '.join(cells)} |\n"


def cells_of(row: Row, peers: list[str]) -> list[str]:
    """A peer that beats the operator is in bold."""

    def cell(peer: str) -> str:
        time = row["peers"].get(peer)
        if time is None or isinstance(time, str):
            return "" if time is None else "failed"
        return f"**{time:,.2f}**" if time < row["value"] and peer != OURSELVES else f"{time:,.2f}"

    workload = WORKLOADS[row["shape"]["operator"]].format(**row["shape"])
    ours = [f"{row['value']:,.2f}", f"{row['gb_per_s']:,.0f}", f"{row['bandwidth_share']:.0%}"]
    return [f"`{row['name']}`", workload, *ours, *map(cell, peers)]


def table(rows: list[Row]) -> str:
    peers = list(dict.fromkeys(peer for row in rows for peer in row["peers"]))
    figures = ["µs", "GB/s", "Of bandwidth", *peers]
    head = line(["Row", "Workload", *figures]) + line(["---", "---", *["---:"] * len(figures)])
    return head + "".join(line(cells_of(row, peers)) for row in rows)


def write_tables(results: Path, page: Path) -> None:
    operators: dict[str, list[Row]] = {}
    for row in json.loads(results.read_text())["rows"]:
        if "shape" in row:
            operators.setdefault(row["shape"]["operator"], []).append(row)
    text = page.read_text(encoding="utf-8")
    marked = {match[2] for match in MARKED.finditer(text)}
    if missing := sorted(marked - operators.keys()):
        raise ValueError(f"{results} has no rows of {', '.join(missing)}; run microgpt_bench on a GPU")
    if missing := sorted(operators.keys() - marked):
        raise ValueError(f"{page} has no markers for {', '.join(missing)}; see --help")
    text = MARKED.sub(lambda match: f"{match[1]}\n{table(operators[match[2]])}\n{match[3]}", text)
    page.write_text(text, encoding="utf-8")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, help="the benchmark's JSON")
    parser.add_argument("page", type=Path, help="the Markdown file to rewrite")
    arguments = parser.parse_args()
    try:
        write_tables(arguments.results, arguments.page)
    except (OSError, ValueError) as failure:
        sys.exit(f"operator_tables.py: {failure}")
