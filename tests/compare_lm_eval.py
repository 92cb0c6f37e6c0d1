#!/usr/bin/env python3
"""Runs a small task in lm-eval twice: through `microgpt serve`, and through its transformers backend.

    python tests/compare_lm_eval.py FOLDER

It needs lm_eval[api,hf], and exits with 1 if a log-likelihood or a greedy text differs. The task's
sentences are model-written.
"""

import json
import sys
import tempfile
from pathlib import Path

import lm_eval
from lm_eval.tasks import TaskManager

sys.path.append(str(Path(__file__).parent / "clients"))
from serving import Server

TOLERANCE = 2e-3  # on a sum of log-probabilities, with both sides in f32
QUESTIONS = [
    ("The capital of France is", ["Paris", "Rome", "a small blue fish"]),
    ("Water freezes at", ["zero degrees Celsius", "noon", "100 degrees Celsius"]),
    ("Two plus two equals", ["four", "five", "twenty-two"]),
    ("The opposite of hot is", ["cold", "warm", "Zürich 😀"]),
    ("A week has", ["seven days", "three days", "no days at all, as far as anyone knows"]),
    ("Bees make", ["honey", "milk", "steel"]),
    ("def add(a, b):\n    return", ["a + b", "a - b", "None"]),
    ("Thank you for reading. The", ["End.", "start.", "middle."]),
]


def tasks(folder):
    rows = [{"text": text, "choices": choices, "right": 0} for text, choices in QUESTIONS]
    (folder / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    shared = {
        "dataset_path": "json",
        "dataset_kwargs": {"data_files": {"test": str(folder / "rows.jsonl")}},
        "test_split": "test",
        "doc_to_text": "text",
    }
    choosing = {"output_type": "multiple_choice", "doc_to_choice": "choices", "doc_to_target": "right"}
    writing = {
        "output_type": "generate_until",
        "doc_to_target": "{{choices[0]}}",
        "generation_kwargs": {"until": ["\n", "."], "max_gen_toks": 12, "do_sample": False},
    }
    return [shared | choosing | {"task": "choose"}, shared | writing | {"task": "write"}]


def responses(backend, arguments, folder):
    manager = TaskManager(include_defaults=False)
    run = lm_eval.simple_evaluate(
        backend, arguments, tasks(folder), batch_size=4, device="cpu", task_manager=manager
    )
    return {task: [each[0] for row in rows for each in row["resps"]] for task, rows in run["samples"].items()}


def main(model):
    with tempfile.TemporaryDirectory() as folder, Server(model, "--dtype", "f32") as server:
        ours = responses(
            "local-completions", {"model": model, "base_url": f"{server.url}/completions"}, Path(folder)
        )
        theirs = responses("hf", {"pretrained": model, "dtype": "float32"}, Path(folder))
    pairs = list(zip(ours["choose"], theirs["choose"], strict=True))
    worst = max(abs(mine[0] - other[0]) for mine, other in pairs)
    greedy = sum(mine[1] == other[1] for mine, other in pairs)
    texts = sum(mine == other for mine, other in zip(ours["write"], theirs["write"], strict=True))
    print(
        f"{len(pairs)} log-likelihoods differ by up to {worst:.1e}, and {greedy} agree on being greedy or not"
    )
    print(f"{texts} of {len(QUESTIONS)} greedy texts are equal")
    return 0 if worst < TOLERANCE and greedy == len(pairs) and texts == len(QUESTIONS) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]) if len(sys.argv) == 2 else __doc__)
