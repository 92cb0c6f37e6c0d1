#!/usr/bin/env python3
"""Adds transformers and torch.compile to the large models' rows in `microgpt_bench`'s JSON file.

A process for each workload builds and compiles it, and then they take turns on the GPU. Needs PyTorch 2.7 or
later, transformers and a GPU.
"""

import argparse
import importlib
import json
import multiprocessing
import os
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, wait
from functools import partial
from pathlib import Path
from typing import Any

from tuned_model import Tensor, Tuned, Workload, torch

DEVICE = "cuda"
TIMED_RUNS = 5
EAGER_TOKENS = 24  # transformers is bound by the host, so its rate does not depend on their number

timers: dict[str, Callable[[], float]] = {}  # in a worker, by the peer's name


def random_model(work: Workload) -> Any:
    transformers = importlib.import_module("transformers")  # which the type checker does not have
    sizes = {
        "vocab_size": work["vocabulary"],
        "bos_token_id": 0,
        "eos_token_id": None,
        "tie_word_embeddings": True,
    }
    sizes |= {
        "hidden_size": work["width"],
        "num_hidden_layers": work["layers"],
        "num_attention_heads": work["heads"],
    }
    if work["family"] == "gpt2":
        config = transformers.GPT2Config(**sizes)
    else:
        config = transformers.LlamaConfig(
            **sizes, num_key_value_heads=work["kv_heads"], intermediate_size=work["mlp_width"]
        )
    with torch.device(DEVICE):
        dtype = torch.float16 if work["type"] == "f16" else torch.bfloat16
        return transformers.AutoModelForCausalLM.from_config(config, dtype=dtype).eval()


def seconds(action: Callable[[], Any], runs: int = TIMED_RUNS) -> float:
    times = []
    for _ in range(runs):
        torch.cuda.synchronize()
        start = time.perf_counter()
        action()
        torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def graph_of(action: Callable[[], Any]) -> Callable[[], Any]:
    action()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        action()
    return lambda: (graph.replay(), action)  # the action holds the graph's tensors


def require_close(logits: Tensor, expected: Tensor) -> None:
    if not (logits.float() - expected.float()).norm() < 0.1 * expected.float().norm():
        raise ValueError("the tuned model's logits are not transformers'")


def prepare_forward(model: Any, work: Workload, ids: Tensor) -> None:
    expected, positions = model(ids).logits, torch.arange(ids.shape[1], device=DEVICE)
    timers["transformers"] = lambda: 1e6 * seconds(lambda: model(ids))
    for name, compiled in (("PyTorch + graph", False), ("torch.compile + graph", True)):
        forward = partial(Tuned(model, work, compiled), ids, positions)
        require_close(forward(), expected)
        timers[name] = partial(
            lambda replay: 1e5 * seconds(lambda: [replay() for _ in range(10)]), graph_of(forward)
        )


def prepare_decode(model: Any, work: Workload, ids: Tensor) -> None:
    def generate(count: int) -> float:
        options = {"attention_mask": torch.ones_like(ids), "do_sample": False, "pad_token_id": 0}
        return seconds(lambda: model.generate(ids, max_new_tokens=count, **options), runs=3)

    timers["transformers"] = lambda: len(ids) * EAGER_TOKENS / (generate(EAGER_TOKENS + 1) - generate(1))
    model.generate(ids, max_new_tokens=EAGER_TOKENS + 1, pad_token_id=0)

    prefill, tuned = Tuned(model, work, False), Tuned(model, work, True)
    prefill(ids[:, :-1], torch.arange(ids.shape[1] - 1, device=DEVICE))
    tuned.caches = prefill.caches
    token, position = ids[:, -1:].clone(), torch.tensor([ids.shape[1] - 1], device=DEVICE)
    require_close(tuned(token, position), model(ids).logits[:, -1:])

    def step() -> None:
        token.copy_(tuned(token, position).argmax(-1))
        position.add_(1)

    replay, steps = graph_of(step), work["new_tokens"] - 1
    run = lambda: [position.fill_(ids.shape[1]), *(replay() for _ in range(steps))]  # noqa: E731
    timers["torch.compile + graph"] = lambda: len(ids) * steps / seconds(run)


def prepare(work: Workload) -> None:
    torch.set_grad_enabled(False)
    torch.set_num_threads(1)
    torch.backends.cuda.enable_cudnn_sdp(False)  # it plans anew for every length
    ids = torch.randint(work["vocabulary"], (work["prompts"], work["prompt_length"]), device=DEVICE)
    (prepare_decode if work["new_tokens"] else prepare_forward)(random_model(work), work, ids)


def run_timers() -> dict[str, float]:
    return {name: timer() for name, timer in timers.items()}


def add_peers(results: Path, name_filter: str) -> None:
    report = json.loads(results.read_text())
    rows = [row for row in report["rows"] if "model" in row and name_filter in row["name"]]
    rows = [row for row in rows if row["model"]["family"] in ("gpt2", "llama")]  # all that Tuned implements
    if not rows:
        raise ValueError(f"{results} has no GPT-2's or Llama's row whose name contains '{name_filter}'")
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"  # the workers already fill the cores
    context = multiprocessing.get_context("spawn")
    workers = {work: ProcessPoolExecutor(1, context) for work in {json.dumps(row["model"]) for row in rows}}
    prepared = {work: worker.submit(prepare, json.loads(work)) for work, worker in workers.items()}
    wait(prepared.values())  # nothing may share the GPU with a timing

    for work, worker in workers.items():
        peers = worker.submit(run_timers).result()
        for row in rows:
            if json.dumps(row["model"]) == work:
                row.setdefault("peers", {}).update(peers)
                print(
                    f"{row['name']:28}ours {row['value']:.0f}",
                    *(f"{k} {v:.0f}" for k, v in peers.items()),
                    sep="; ",
                    flush=True,
                )
        if failure := prepared[work].exception():
            print(f"some peers of {work} failed: {failure}", file=sys.stderr)
        results.write_text(json.dumps(report, indent=2) + "\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "results", type=Path, help="the benchmark's JSON, which is rewritten after each workload"
    )
    parser.add_argument("filter", nargs="?", default="", help="time only the rows whose names contain this")
    arguments = parser.parse_args()
    try:
        add_peers(arguments.results, arguments.filter)
    except (OSError, ValueError) as failure:
        sys.exit(f"model_peers.py: {failure}")
