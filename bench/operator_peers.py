#!/usr/bin/env python3
"""Adds eager PyTorch and torch.compile to the peers in the file that `microgpt_bench --json` wrote.

Worker processes compile all the rows at once, and then take turns on the GPU to time them, by the method of
operators/timing.cu. Needs PyTorch 2.7 or later and a GPU.
"""

import argparse
import json
import multiprocessing
import os
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import Future, ProcessPoolExecutor, wait
from functools import cache
from pathlib import Path
from typing import Any

import torch
from operator_cases import CASES, RECENT, Case, Formula, Shape, Tensors

Row = dict[str, Any]

EAGER, COMPILED = "PyTorch", "torch.compile"
DEVICE = "cuda"
TIMED_RUNS = 5
CHECKED_SET = 1
SHORTEST, LONGEST = 2_000, 6_000  # microseconds of a graph

compiled: dict[str, Formula] = {}  # in a worker, by the row's name


def start_worker() -> None:
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    RECENT.backends.cuda.matmul.allow_tf32 = False
    RECENT._dynamo.config.recompile_limit = 256  # rows share their formulas' code


def case_of(shape: Shape) -> Case:
    return CASES[shape["operator"]](shape, DEVICE)


def compile_row(row: Row, deadline: float) -> None:
    if time.time() > deadline:
        raise TimeoutError("not compiled; raise --compile-seconds")
    case = case_of(row["shape"])
    # With fullgraph, whatever would fall back to eager is an error.
    formula = RECENT.compile(case.formula, fullgraph=True, dynamic=False, options=case.options)
    formula(*case.make())
    torch.cuda.synchronize()
    compiled[row["name"]] = formula


@cache
def ballast() -> torch.Tensor:
    return torch.rand(64 << 20, device=DEVICE)


def time_cold(enqueue: Callable[[], None]) -> float:
    """Microseconds. A long read goes first, which empties the cache and keeps the GPU busy meanwhile."""
    start, end = (RECENT.cuda.Event(enable_timing=True) for _ in range(2))
    for _ in range(2):
        ballast().sum()
    start.record()
    enqueue()
    end.record()
    end.synchronize()
    return 1e3 * float(start.elapsed_time(end))


def capture(formula: Formula, sets: list[Tensors], calls: int) -> tuple[Any, dict[int, Tensors]]:
    """A graph, and each set's outputs. Holding on to those makes the outputs rotate as the inputs do."""
    graph, outputs = RECENT.cuda.CUDAGraph(), {}
    with RECENT.cuda.graph(graph):
        for call in range(calls):
            outputs[call % len(sets)] = formula(*sets[call % len(sets)])
    return graph, outputs


def time_row(row: Row, peer: str) -> float:
    case = case_of(row["shape"])
    formula = compiled[row["name"]] if peer == COMPILED else case.eager or case.formula
    return time_case(case, formula, row["sets"])


def time_case(case: Case, formula: Formula, set_count: int) -> float:
    """The median microseconds of a call."""
    sets = [case.make() for _ in range(set_count)]
    for _ in range(2):
        formula(*sets[0])
    trial, _ = capture(formula, sets[:1], 2)
    one = min(time_cold(trial.replay) for _ in range(2)) / 2
    calls = max(CHECKED_SET + 1, min(len(sets), int(LONGEST / one)), int(SHORTEST / one))

    graph, outputs = capture(formula, sets, calls)
    for output in outputs[CHECKED_SET]:
        output.fill_(torch.nan if output.is_floating_point() else -1)
    graph.replay()
    case.verify(sets[CHECKED_SET], outputs[CHECKED_SET])
    return statistics.median(time_cold(graph.replay) for _ in range(TIMED_RUNS)) / calls


def guarded(task: Callable[..., float | None], *arguments: Any) -> float | str | None:
    """Returns a failure as text, since not all of PyTorch's exceptions can leave a process."""
    try:
        return task(*arguments)
    except Exception as failure:
        return f"failed: {type(failure).__name__}: {' '.join(str(failure).split())[:300]}"
    finally:
        torch.cuda.empty_cache()


def outcome(future: Future[float | str | None]) -> float | str | None:
    return f"failed: {future.exception()}" if future.exception() else future.result()


def deal_to_workers(rows: int, worker_count: int) -> list[ProcessPoolExecutor]:
    """Each row's process. Neighbours take about as long to compile, so dealing them out evens the load."""
    if not torch.cuda.is_available():
        raise ValueError("PyTorch finds no GPU")
    context = multiprocessing.get_context("spawn")
    workers = [ProcessPoolExecutor(1, context, start_worker) for _ in range(min(rows, worker_count))]
    return [workers[i % len(workers)] for i in range(rows)]


def print_times(row: Row, times: dict[str, float | str]) -> None:
    shown = (f"{name} {us if isinstance(us, str) else round(us, 2)}" for name, us in times.items())
    print(f"{row['name']:28}{'; '.join(shown)}", flush=True)


def add_peers(results: Path, name_filter: str, worker_count: int, compile_seconds: float) -> None:
    report = json.loads(results.read_text())
    rows = [row for row in report["rows"] if "shape" in row and name_filter in row["name"]]
    if not rows:
        raise ValueError(f"{results} has no operator's row whose name contains '{name_filter}'")
    report["pytorch"] = str(torch.__version__)

    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"  # the workers already fill the cores
    owners = deal_to_workers(len(rows), worker_count)
    deadline = time.time() + compile_seconds
    compiles = [owners[i].submit(guarded, compile_row, row, deadline) for i, row in enumerate(rows)]
    wait(compiles)  # nothing may share the GPU with a timing

    for row, owner, compiling in zip(rows, owners, compiles, strict=True):
        for peer, failure in ((EAGER, None), (COMPILED, outcome(compiling))):
            try:
                row["peers"][peer] = failure or outcome(owner.submit(guarded, time_row, row, peer))
            except RuntimeError as crash:
                row["peers"][peer] = f"failed: {crash}"
        results.write_text(json.dumps(report, indent=2) + "\n")
        print_times(row, {"ours": row["value"], EAGER: row["peers"][EAGER], COMPILED: row["peers"][COMPILED]})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, help="the benchmark's JSON, which is rewritten after each row")
    parser.add_argument("filter", nargs="?", default="", help="time only the rows whose names contain this")
    parser.add_argument("--workers", type=int, default=min(16, os.cpu_count() or 1), help="processes")
    parser.add_argument("--compile-seconds", type=float, default=80, help="start no compilation after this")
    arguments = parser.parse_args()
    try:
        add_peers(arguments.results, arguments.filter, max(1, arguments.workers), arguments.compile_seconds)
    except (OSError, ValueError) as failure:
        sys.exit(f"operator_peers.py: {failure}")
