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

# The type checker sees an older PyTorch, and no transformers.
torch: Any = importlib.import_module("torch")
functional = torch.nn.functional

Workload = dict[str, Any]
Tensor = Any

DEVICE = "cuda"
TIMED_RUNS = 5
EAGER_TOKENS = 24  # transformers is bound by the host, so its rate does not depend on their number

timers: dict[str, Callable[[], float]] = {}  # in a worker, by the peer's name


def random_model(work: Workload) -> Any:
    transformers = importlib.import_module("transformers")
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


def attend(qkv: Tensor, positions: Tensor, cache: Tensor, heads: int, turn: Tensor | None) -> Tensor:
    """`cache` is [2, batch, KV heads, positions, head size]. Several tokens are always a whole prompt."""
    _, batch, kv_heads, length, head_size = cache.shape
    q, k, v = qkv.unflatten(-1, (-1, head_size)).transpose(1, 2).split([heads, kv_heads, kv_heads], 1)
    if turn is not None:
        q, k = (
            x * turn[0] + torch.cat([-x[..., head_size // 2 :], x[..., : head_size // 2]], -1) * turn[1]
            for x in (q, k)
        )
    cache[0, :, :, positions], cache[1, :, :, positions] = k, v
    attention = partial(functional.scaled_dot_product_attention, q, enable_gqa=heads != kv_heads)
    if len(positions) > 1:
        out = attention(k, v, is_causal=True)
    else:
        out = attention(
            cache[0],
            cache[1],
            attn_mask=(torch.arange(length, device=q.device) <= positions).view(1, 1, 1, -1),
        )
    return out.transpose(1, 2).reshape(batch, len(positions), -1)


def gpt2_layer(
    x: Tensor, positions: Tensor, cache: Tensor, heads: int, turn: None, w: list[Tensor]
) -> Tensor:
    qkv = functional.linear(functional.layer_norm(x, x.shape[-1:], w[0], w[1]), w[2], w[3])
    x = x + functional.linear(attend(qkv, positions, cache, heads, turn), w[4], w[5])
    hidden = functional.linear(functional.layer_norm(x, x.shape[-1:], w[6], w[7]), w[8], w[9])
    return x + functional.linear(functional.gelu(hidden, approximate="tanh"), w[10], w[11])


def llama_layer(
    x: Tensor, positions: Tensor, cache: Tensor, heads: int, turn: Tensor, w: list[Tensor]
) -> Tensor:
    qkv = functional.linear(functional.rms_norm(x, x.shape[-1:], w[0], 1e-6), w[1])
    x = x + functional.linear(attend(qkv, positions, cache, heads, turn), w[2])
    gate, up = functional.linear(functional.rms_norm(x, x.shape[-1:], w[3], 1e-6), w[4]).chunk(2, -1)
    return x + functional.linear(functional.silu(gate) * up, w[5])


class Tuned:
    """A model as a PyTorch user who wants speed writes it: a static cache, and joined products."""

    def __init__(self, model: Any, work: Workload, compiled: bool) -> None:
        self.model, self.heads, self.gpt2 = model, work["heads"], work["family"] == "gpt2"
        if self.gpt2:
            self.weights = [[p.t().contiguous() for p in layer.parameters()] for layer in model.transformer.h]
        else:
            self.weights = [self.joined(layer) for layer in model.model.layers]
        length = work["prompt_length"] + work["new_tokens"]
        size = (2, work["prompts"], work["kv_heads"], length, work["width"] // self.heads)
        self.caches = [torch.zeros(size, device=DEVICE, dtype=model.dtype) for _ in self.weights]
        options = {"coordinate_descent_tuning": True} if work["new_tokens"] else {}
        prepare: Callable[[Any], Any] = (
            partial(torch.compile, fullgraph=True, dynamic=False, options=options)
            if compiled
            else lambda f: f
        )
        self.layer = prepare(gpt2_layer if self.gpt2 else llama_layer)
        norm, head = (model.transformer.ln_f if self.gpt2 else model.model.norm), model.lm_head
        self.head = prepare(lambda x: head(norm(x)))

    @staticmethod
    def joined(layer: Any) -> list[Tensor]:
        attention, mlp = layer.self_attn, layer.mlp
        qkv = torch.cat([attention.q_proj.weight, attention.k_proj.weight, attention.v_proj.weight])
        up = torch.cat([mlp.gate_proj.weight, mlp.up_proj.weight])
        norms = layer.input_layernorm.weight, layer.post_attention_layernorm.weight
        return [
            w.detach() for w in (norms[0], qkv, attention.o_proj.weight, norms[1], up, mlp.down_proj.weight)
        ]

    def __call__(self, ids: Tensor, positions: Tensor) -> Tensor:
        x, turn = self.model.get_input_embeddings()(ids), None
        if self.gpt2:
            x = x + self.model.transformer.wpe(positions)
        else:
            turn = torch.stack(self.model.model.rotary_emb(x, positions[None]))
        for cache, weights in zip(self.caches, self.weights, strict=True):
            x = self.layer(x, positions, cache, self.heads, turn, weights)
        return self.head(x)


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
    if not rows:
        raise ValueError(f"{results} has no large model's row whose name contains '{name_filter}'")
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"  # the workers already fill the cores
    context = multiprocessing.get_context("spawn")
    workers = {work: ProcessPoolExecutor(1, context) for work in {json.dumps(row["model"]) for row in rows}}
    prepared = {work: worker.submit(prepare, json.loads(work)) for work, worker in workers.items()}
    wait(prepared.values())  # nothing may share the GPU with a timing

    for work, worker in workers.items():
        peers = worker.submit(run_timers).result()
        for row in rows:
            if json.dumps(row["model"]) == work:
                row["peers"] = peers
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
