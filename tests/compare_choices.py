#!/usr/bin/env python3
"""Compares `microgpt choose` with transformers on a real model: compare_choices.py MODEL

It needs torch and transformers, and build/bin/microgpt or the program that $MICROGPT names.
"""

import json
import sys

import torch
from compare_chat import microgpt
from transformers import AutoModelForCausalLM, AutoTokenizer

CASES = [
    ("The striker scored twice.\nTopic:", [" sports", " politics", " science and technology"]),
    ("Review: dull, but well acted.\nSentiment: ", ["positive", "negative", "mixed"]),
    ("She moved to", [" New", " New York", " New Zealand", " Zürich", " 東京"]),
    ("The capital of Fr", ["ance", "iesland", "ench Guiana"]),
    ("one two three " * 60 + "and 7 + 5 =", [f" {number}" for number in range(100)]),
]
TOLERANCE = 1e-3


def log_probability(model, ids):
    logits = model(ids).logits[0, :-1].double()
    return logits.log_softmax(-1).gather(1, ids[0, 1:, None]).sum()


@torch.no_grad()
def main(name):
    tokenizer = AutoTokenizer.from_pretrained(name)
    model = AutoModelForCausalLM.from_pretrained(name, dtype="float32")
    errors = []
    for prompt, labels in CASES:
        texts = [tokenizer(prompt + label, return_tensors="pt").input_ids for label in labels]
        expected = torch.stack([log_probability(model, ids) for ids in texts]).log_softmax(0)
        choices = [f"--choice={label}" for label in labels]
        ours = microgpt(["choose", name, "--dtype=f32", "--json", "--prompt-file=-", *choices], prompt)
        shares = torch.tensor([each["probability"] for each in json.loads(ours.stdout)], dtype=torch.float64)
        errors.append(float((shares.log() - expected).abs().max()))
        print(f"{prompt[-30:]!r}: the logarithms of {len(labels)} shares are within {errors[-1]:.1e}")
    return 0 if all(error < TOLERANCE for error in errors) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]) if len(sys.argv) == 2 else __doc__)
