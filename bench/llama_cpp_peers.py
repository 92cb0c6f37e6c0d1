#!/usr/bin/env python3
"""Adds llama.cpp to the grid kernel's rows in `microgpt_bench`'s JSON file.

It writes GGUF files of random f16 weights in the rows' shapes, and times them with llama.cpp's own programs,
which do not sample. Needs the package gguf, and 7 GB for the files.
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import gguf
import numpy as np


class Shape(NamedTuple):
    architecture: str
    layers: int
    width: int
    heads: int
    kv_heads: int
    head_size: int
    mlp_width: int
    vocabulary: int


class Workload(NamedTuple):
    shape: str
    type: str = "F16"
    streams: int = 1
    cached: int = 64
    fed: int = 0  # tokens of a prompt, whose time is the figure; or 0 for the rate of 128 new ones


SHAPES = {
    "gpt2": Shape("gpt2", 12, 768, 12, 12, 64, 3072, 50257),
    "smollm2": Shape("llama", 30, 576, 9, 3, 64, 1536, 49152),
    "gemma3": Shape("gemma3", 18, 640, 4, 1, 256, 2048, 262144),
    "qwen3": Shape("qwen3", 28, 1024, 16, 8, 128, 3072, 151936),
    "llama1b": Shape("llama", 16, 2048, 32, 8, 64, 8192, 128256),
}
WORKLOADS = {
    "gpt2.persistent": Workload("gpt2"),
    "gpt2.streams2": Workload("gpt2", streams=2),
    "gpt2.streams8": Workload("gpt2", streams=8),
    "smollm2.persistent": Workload("smollm2"),
    "smollm2.streams8": Workload("smollm2", streams=8),
    "smollm2.keystroke": Workload("smollm2", cached=2048, fed=8),
    "gemma3.persistent": Workload("gemma3"),
    "gemma3.persistent_w8": Workload("gemma3", "Q8_0"),
    "qwen3.persistent": Workload("qwen3"),
    "qwen3.persistent_w8": Workload("qwen3", "Q8_0"),
    "qwen3.persistent_16000": Workload("qwen3", cached=16000),
    "llama1b.persistent": Workload("llama1b", cached=32),
    "llama1b.persistent_w4": Workload("llama1b", "Q4_0", cached=32),
}


def tensors_of(shape: Shape) -> dict[str, tuple[int, ...]]:
    """The size of each, by its name in GGUF."""
    width, hidden = shape.width, shape.mlp_width
    queries, keys = shape.heads * shape.head_size, shape.kv_heads * shape.head_size
    layer: dict[str, tuple[int, ...]] = {"attn_norm": (width,), "ffn_norm": (width,)}
    layer |= {"attn_output": (width, queries), "ffn_up": (hidden, width), "ffn_down": (width, hidden)}
    if shape.architecture == "gpt2":
        layer["attn_qkv"] = (3 * width, width)
    else:
        layer |= {"attn_q": (queries, width), "attn_k": (keys, width), "attn_v": (keys, width)}
        layer["ffn_gate"] = (hidden, width)
    if shape.architecture in ("qwen3", "gemma3"):
        layer |= dict.fromkeys(("attn_q_norm", "attn_k_norm"), (shape.head_size,))
    if shape.architecture == "gemma3":
        layer |= dict.fromkeys(("post_attention_norm", "post_ffw_norm"), (width,))
    parts = {f"blk.{index}.{name}": size for index in range(shape.layers) for name, size in layer.items()}
    parts["output_norm"] = (width,)
    tensors = {f"{name}.weight": size for name, size in parts.items()}
    tensors["token_embd.weight"] = (shape.vocabulary, width)
    if shape.architecture == "gpt2":
        tensors |= {f"{name}.bias": size[:1] for name, size in parts.items()}
        tensors["position_embd.weight"] = (1024, width)
    return tensors


def write_model(path: Path, shape: Shape) -> None:
    writer = gguf.GGUFWriter(path, shape.architecture)
    settings = {
        "block_count": shape.layers,
        "context_length": 1024 if shape.architecture == "gpt2" else 32768,
        "embedding_length": shape.width,
        "feed_forward_length": shape.mlp_width,
        "vocab_size": shape.vocabulary,
        "attention.head_count": shape.heads,
        "attention.head_count_kv": shape.kv_heads,
        "attention.key_length": shape.head_size,
        "attention.value_length": shape.head_size,
    } | ({"attention.sliding_window": 512} if shape.architecture == "gemma3" else {})
    for key, value in settings.items():
        writer.add_uint32(f"{shape.architecture}.{key}", value)
    for key in ("layer_norm_epsilon", "layer_norm_rms_epsilon"):
        writer.add_float32(f"{shape.architecture}.attention.{key}", 1e-5)
    writer.add_string("tokenizer.ggml.model", "none")
    values = np.random.default_rng(1).normal(0, 0.02, 999_983).astype(np.float16)
    for name, size in tensors_of(shape).items():
        is_gain = name.endswith(".weight")
        writer.add_tensor(
            name, np.resize(values, size) if len(size) == 2 else np.full(size, is_gain, np.float32)
        )
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def run(*words: object, graph_option: str = "0") -> str:
    environment = os.environ | {"GGML_CUDA_GRAPH_OPT": graph_option}
    done = subprocess.run([str(word) for word in words], env=environment, capture_output=True, text=True)
    if done.returncode != 0:
        raise OSError(f"{words[0]} failed: {done.stderr[-500:]}")
    return done.stdout


def model_of(workload: Workload, programs: Path, folder: Path) -> Path:
    """Writes it, unless the folder has it."""
    dense, path = (folder / f"{workload.shape}.{kind}.gguf" for kind in ("F16", workload.type))
    if not dense.exists():
        write_model(dense, SHAPES[workload.shape])
    if not path.exists():
        run(programs / "llama-quantize", dense, path, workload.type)
    return path


def time_once(workload: Workload, programs: Path, model: Path, graph_option: str) -> float:
    """Tokens a second."""

    def output_of(program: str, options: str) -> str:
        return run(programs / program, "-m", model, *options.split(), graph_option=graph_option)

    streams, cached, fed = workload.streams, workload.cached, workload.fed
    if streams > 1:  # twice, of which the first warms up
        options = f"-fa on -c 16384 -npp {cached} -ntg 128 -npl {streams},{streams} --output-format jsonl"
        last_line = output_of("llama-batched-bench", options).strip().splitlines()[-1]
        return float(json.loads(last_line)["speed_tg"])
    options = f"-fa 1 -d {cached} -p {fed} -n {0 if fed else 128} -r 5 -o json"
    return float(np.median(json.loads(output_of("llama-bench", options))[0]["samples_ts"]))


def add_peer(results: Path, programs: Path, folder: Path) -> None:
    report = json.loads(results.read_text())
    rows = [row for row in report["rows"] if row["name"] in WORKLOADS]
    if not rows:
        raise ValueError(f"{results} has none of the rows {', '.join(WORKLOADS)}")
    folder.mkdir(parents=True, exist_ok=True)
    for row in rows:
        workload = WORKLOADS[row["name"]]
        model = model_of(workload, programs, folder)
        rate = max(time_once(workload, programs, model, graph_option) for graph_option in "01")
        figure = 1e6 * workload.fed / rate if workload.fed else rate
        row.setdefault("peers", {})["llama.cpp"] = figure
        print(f"{row['name']:28}ours {row['value']:.0f}; llama.cpp {figure:.0f}", flush=True)
        results.write_text(json.dumps(report, indent=2) + "\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, help="the benchmark's JSON, which is rewritten after each row")
    parser.add_argument(
        "programs", type=Path, help="the folder of llama-bench, llama-batched-bench and llama-quantize"
    )
    parser.add_argument("folder", type=Path, help="for the GGUF files, which are kept for another run")
    arguments = parser.parse_args()
    try:
        add_peer(arguments.results, arguments.programs, arguments.folder)
    except (OSError, ValueError) as failure:
        sys.exit(f"llama_cpp_peers.py: {failure}")
