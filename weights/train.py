#!/usr/bin/env python3
"""Trains a microGPT on a UTF-8 text file with one item a line, and writes it as a model file."""

import argparse
import codecs
import math
import random
import sys
import unicodedata
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional

import model_file
import output_file
from model_file import Config

IGNORED = -100  # the target at a padding position, which the loss leaves out
HELD_OUT_SHARE = 0.1

Parameters = dict[str, Tensor]


class InputError(Exception):
    """A fault in the user's file or arguments, reported in one line."""


def read_items(path: Path) -> list[str]:
    """The file's lines, composed (NFC), without byte-order marks, surrounding space or the blank ones.

    The command reads a file alike, in examples/cli/texts.cpp.
    """
    content = path.read_bytes()
    utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = content.decode("utf-16" if utf16 else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InputError(f"line {line} of {path} is not UTF-8; save the file as UTF-8") from error
    if "\0" in text:
        raise InputError(f"{path} holds NUL bytes, as UTF-16 and binary files do; save it as UTF-8")
    lines = unicodedata.normalize("NFC", text.replace("\ufeff", "")).replace("\r", "\n").split("\n")
    items = [line.strip() for line in lines if line.strip()]
    if not items:
        raise InputError(f"{path} holds no text; give one item a line")
    return items


def encode(items: list[str], tokens: list[str], config: Config) -> tuple[Tensor, Tensor]:
    """Inputs and targets, both [items, context]. An item longer than the context is cut."""
    ids = {token: index for index, token in enumerate(tokens)}
    inputs, targets = [], []
    for item in items:
        row = [config.start_token, *(ids[character] for character in item), config.end_token]
        row = row[: config.context + 1]
        padding = config.context + 1 - len(row)
        inputs.append(row[:-1] + [config.start_token] * padding)
        targets.append(row[1:] + [IGNORED] * padding)
    return torch.tensor(inputs), torch.tensor(targets)


def forward(parameters: Parameters, config: Config, inputs: Tensor) -> Tensor:
    """Logits [items, context, vocabulary] for inputs [items, context]."""

    def norm(x: Tensor) -> Tensor:
        return torch.mul(x, torch.rsqrt(x.square().mean(-1, keepdim=True) + config.norm_epsilon))

    def project(x: Tensor, name: str) -> Tensor:
        return torch.matmul(x, parameters[name].T)

    def split_heads(x: Tensor) -> Tensor:
        return torch.transpose(x.reshape(*inputs.shape, config.heads, -1), 1, 2)

    future = torch.full((config.context, config.context), -math.inf).triu(1)
    x = norm(functional.embedding(inputs, parameters["wte"]) + parameters["wpe"])
    for layer in range(config.layers):
        normed = norm(x)
        q, k, v = (split_heads(project(normed, f"layer{layer}.attn_w{name}")) for name in "qkv")
        scores = q @ k.transpose(2, 3) / math.sqrt(q.shape[-1]) + future
        attended = (scores.softmax(-1) @ v).transpose(1, 2).flatten(2)
        x = x + project(attended, f"layer{layer}.attn_wo")
        hidden = project(norm(x), f"layer{layer}.mlp_fc1").relu()
        if config.activation == "relu2":
            hidden = hidden.square()
        x = x + project(hidden, f"layer{layer}.mlp_fc2")
    return project(x, "lm_head")


def summed_loss(parameters: Parameters, config: Config, inputs: Tensor, targets: Tensor) -> Tensor:
    """Nats over all the targets, end tokens included."""
    logits = forward(parameters, config, inputs).flatten(0, 1)
    return functional.cross_entropy(logits, targets.flatten(), ignore_index=IGNORED, reduction="sum")


def train(config: Config, inputs: Tensor, targets: Tensor, arguments: argparse.Namespace) -> Parameters:
    """Adam on random batches, with a learning rate that falls linearly to zero."""
    parameters = {
        name: torch.randn(shape).mul(0.08).requires_grad_() for name, shape in config.tensor_shapes().items()
    }
    optimizer = torch.optim.Adam(parameters.values(), betas=(0.85, 0.99))
    for step in range(arguments.steps):
        optimizer.param_groups[0]["lr"] = arguments.learning_rate * (1 - step / arguments.steps)
        batch = torch.randint(len(inputs), (arguments.batch,))
        count = targets[batch].ne(IGNORED).sum()
        loss = summed_loss(parameters, config, inputs[batch], targets[batch]) / count
        if not loss.isfinite():
            raise InputError(f"training diverged at step {step + 1}; lower --learning-rate")
        optimizer.zero_grad()
        torch.autograd.backward(loss)
        optimizer.step()
        if (step + 1) % 250 == 0:
            print(f"step {step + 1}/{arguments.steps}: loss {loss.item():.4f}", file=sys.stderr)
    return {name: tensor.detach() for name, tensor in parameters.items()}


def mean_loss(parameters: Parameters, config: Config, inputs: Tensor, targets: Tensor, batch: int) -> float:
    """Nats a token, a batch at a time so that memory stays bounded."""
    batches = zip(torch.split(inputs, batch), torch.split(targets, batch), strict=True)
    nats = sum(summed_loss(parameters, config, *pair).item() for pair in batches)
    return nats / int(targets.ne(IGNORED).sum())


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("text", type=Path, help="the items to learn, one a line")
    parser.add_argument("output", type=Path, help="the .safetensors file to write")
    parser.add_argument("--layers", type=int, default=1, help="transformer layers")
    parser.add_argument("--width", type=int, default=16, help="size of the residual stream")
    parser.add_argument("--heads", type=int, default=4, help="attention heads; must divide the width")
    parser.add_argument("--context", type=int, default=16, help="most tokens in a sample")
    parser.add_argument("--activation", choices=["relu", "relu2"], default="relu", help="of the MLP")
    parser.add_argument("--steps", type=int, default=3000, help="Adam steps")
    parser.add_argument("--batch", type=int, default=512, help="items a step")
    parser.add_argument("--learning-rate", type=float, default=0.01, help="at the first step")
    parser.add_argument("--seed", type=int, default=0, help="of the split, the weights and the batches")
    arguments = parser.parse_args()
    for name in ("layers", "width", "heads", "context", "steps", "batch", "learning_rate"):
        if not getattr(arguments, name) > 0:
            parser.error(f"--{name.replace('_', '-')} must be positive")
    if arguments.width % arguments.heads:
        parser.error(f"--heads {arguments.heads} does not divide --width {arguments.width}")
    return arguments


def run(arguments: argparse.Namespace) -> None:
    items = read_items(arguments.text)
    output_file.check(arguments.output, arguments.text)
    if cut := sum(len(item) > arguments.context for item in items):
        print(f"{cut} items are longer than --context {arguments.context} and are cut", file=sys.stderr)

    tokens = [*sorted(set("".join(items))), ""]  # the last one starts and ends a sample
    config = Config(
        layers=arguments.layers,
        width=arguments.width,
        heads=arguments.heads,
        mlp_width=4 * arguments.width,
        context=arguments.context,
        vocabulary=len(tokens),
        start_token=len(tokens) - 1,
        end_token=len(tokens) - 1,
        activation=arguments.activation,
    )
    random.Random(arguments.seed).shuffle(items)
    torch.manual_seed(arguments.seed)
    inputs, targets = encode(items, tokens, config)
    held = int(len(items) * HELD_OUT_SHARE)

    parameters = train(config, inputs[held:], targets[held:], arguments)
    model_file.save(arguments.output, config, tokens, {name: p.numpy() for name, p in parameters.items()})
    print(f"wrote {arguments.output}: {sum(p.numel() for p in parameters.values())} parameters")
    if held:
        loss = mean_loss(parameters, config, inputs[:held], targets[:held], arguments.batch)
        print(f"held-out loss: {loss:.4f} nats a token over {held} items")


if __name__ == "__main__":
    try:
        run(parse_arguments())
    except (InputError, output_file.OutputError, OSError) as failure:
        sys.exit(f"train.py: {failure}")
    except KeyboardInterrupt:
        sys.exit(130)
