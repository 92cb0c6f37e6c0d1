#!/usr/bin/env python3
"""Compares `microgpt` with llama.cpp on GGUF files: a text's ids, and the perplexity of some of them.

Needs llama-tokenize and llama-perplexity on the PATH, and a text of at least 1,024 tokens.
"""

import argparse
import json
import math
import re
import subprocess
import sys
from pathlib import Path

CONTEXT = 512  # llama-perplexity scores the second half
TOLERANCE = 0.02  # llama.cpp rounds the inputs of a quantised matrix to 8 bits


def run(*command: object) -> subprocess.CompletedProcess[str]:
    result = subprocess.run([str(word) for word in command], capture_output=True, text=True, check=False)
    if result.returncode != 0:
        sys.exit(f"{command[0]} failed with status {result.returncode}: {result.stderr[-500:]}")
    return result


def their_perplexity(model: Path, text: Path, threads: int) -> float:
    options = ["--ctx-size", CONTEXT, "--batch-size", CONTEXT, "--chunks", 1, "--threads", threads]
    result = run("llama-perplexity", "--model", model, "--file", text, "--no-escape", *options)
    found = re.search(r"PPL = ([\d.]+)", result.stdout + result.stderr)
    if found is None:
        sys.exit(f"llama-perplexity gave no perplexity: {result.stderr[-500:]}")
    return float(found[1])


def our_perplexity(program: Path, model: Path, ids: list[int], options: list[object]) -> float:
    prompt = ["--prompt-ids", ",".join(map(str, ids[:CONTEXT])), "--prompt-logprobs", "--max-tokens", 1]
    sample = json.loads(run(program, "generate", model, *prompt, "--json", *options).stdout)
    scored = sample["prompt_logprobs"][CONTEXT // 2 :]
    return math.exp(-sum(entry["logprob"] for entry in scored) / len(scored))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path)
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--program", type=Path, default=Path(__file__).parents[1] / "build/bin/microgpt")
    parser.add_argument("--driver", default="cpu")
    parser.add_argument("--threads", type=int, default=4)
    arguments = parser.parse_args()

    program = arguments.program.resolve()
    options = ["--driver", arguments.driver, "--threads", arguments.threads]
    for model in arguments.models:
        ids = json.loads(run(program, "tokenize", model, "--prompt-file", arguments.text).stdout)
        expected = run("llama-tokenize", "--model", model, "--file", arguments.text, "--ids", "--no-escape")
        if ids != json.loads(expected.stdout):
            sys.exit(f"{model}: the ids differ from llama.cpp's")
        ours = our_perplexity(program, model, ids, options)
        theirs = their_perplexity(model, arguments.text, arguments.threads)
        print(f"{model.name}: {len(ids):,} equal ids; perplexity {ours:.4f}, and llama.cpp's {theirs:.4f}")
        if not abs(ours / theirs - 1) <= TOLERANCE:
            sys.exit(f"{model}: the perplexities differ by more than {TOLERANCE:.0%}")


if __name__ == "__main__":
    main()
