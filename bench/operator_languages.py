#!/usr/bin/env python3
"""Times four operators in CUDA C++, Triton and CuTe DSL, on the rows that `microgpt_bench --json` wrote.

The method is that of operator_peers.py. Needs a GPU, and the package microgpt_cuda with both its extras.
"""

import argparse
import json
import os
import sys
from concurrent.futures import wait
from itertools import product
from pathlib import Path

from language_cases import BACKENDS, PORTS
from operator_cases import RECENT, Case
from operator_peers import DEVICE, Row, deal_to_workers, guarded, outcome, print_times, time_case


def port_of(row: Row, language: str) -> Case:
    return PORTS[row["shape"]["operator"]](row["shape"], DEVICE, BACKENDS[language])


def compile_row(row: Row, language: str) -> None:
    case = port_of(row, language)
    case.formula(*case.make())


def time_row(row: Row, language: str) -> float:
    case = port_of(row, language)
    return time_case(case, case.formula, row["sets"])


def call_once(row: Row, language: str) -> None:
    """For a profiler that waits to be started."""
    case = port_of(row, language)
    inputs = case.make()
    case.formula(*inputs)
    with RECENT.cuda.profiler.profile():
        case.formula(*inputs)
        RECENT.cuda.synchronize()


def rows_of(report: Row, filters: list[str]) -> list[Row]:
    rows = [row for row in report["rows"] if row.get("shape", {}).get("operator") in PORTS]
    rows = [row for row in rows if any(part in row["name"] for part in filters)]
    if not rows:
        raise ValueError(f"the results have no such row of {', '.join(PORTS)}")
    return rows


def add_languages(results: Path, filters: list[str], worker_count: int) -> None:
    report = json.loads(results.read_text())
    rows = rows_of(report, filters)
    owners = list(zip(rows, deal_to_workers(len(rows), worker_count), strict=True))
    wait(
        [owner.submit(guarded, compile_row, row, language) for row, owner in owners for language in BACKENDS]
    )
    for row, owner in owners:
        row["languages"] = {name: outcome(owner.submit(guarded, time_row, row, name)) for name in BACKENDS}
        results.write_text(json.dumps(report, indent=2) + "\n")
        print_times(row, row["languages"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, help="the benchmark's JSON, which is rewritten after each row")
    parser.add_argument("filters", nargs="*", default=[""], help="time only the rows whose names contain one")
    parser.add_argument("--workers", type=int, default=min(16, os.cpu_count() or 1), help="processes")
    parser.add_argument(
        "--once", action="store_true", help="only call each, for ncu --profile-from-start off"
    )
    arguments = parser.parse_intermixed_args()
    try:
        if arguments.once:
            for row, language in product(
                rows_of(json.loads(arguments.results.read_text()), arguments.filters), BACKENDS
            ):
                call_once(row, language)
        else:
            add_languages(arguments.results, arguments.filters, max(1, arguments.workers))
    except (OSError, ValueError) as failure:
        sys.exit(f"operator_languages.py: {failure}")
