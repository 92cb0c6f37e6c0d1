#!/usr/bin/env python3
"""Holds the microgpt command to transformers in f32, on Hugging Face folders. Exits with 1 if it falls short.

In f32, the logits must lie within 1e-3 of their range, and ten prompts must get the same 64 greedy tokens.
In 16 bits, the logits' error must be no worse than that of transformers in the same type, and no greedy token
may trail the best one by more than that error allows. One more prompt is long enough to outrun a sliding
window. The log-probabilities of its tokens, and of the greedy ones after it, must lie within 1e-4 of that
range in f32, and in 16 bits have no more RMS error than transformers.

Needs PyTorch and transformers 4.56 or later.
"""

import argparse
import functools
import itertools
import json
import random
import subprocess
import sys
import tempfile
from concurrent.futures import Executor, ThreadPoolExecutor
from pathlib import Path

import tokenizers
import torch
import transformers
from large_folders import DEVICE, SHAPES, write_random

TYPES = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}
TOLERANCE = 1e-3  # of the logits' range
LONG_TOLERANCE = 1e-4  # the same for log-probabilities, where one token more in a window must show
NEW_TOKENS = 64
LONG_PROMPT = 1100  # over twice the window of Gemma 3 270M
MOST_LOGITS = 3 << 20  # keeps their JSON to a few tens of megabytes
TEXTS = [
    "Hey how are you",
    "The capital of France is",
    "Once upon a time, in a village by the sea, there lived",
    "def fibonacci(n):",
    "1, 1, 2, 3, 5, 8, 13,",
    "I",
    "Der Bär aß Käse, und 한국어 is written in 😀",
    "Q: Why is the sky blue? A:",
    "She said, \"I'm not sure   that it'll work.\"",
    "The lighthouse stood on a rock two miles from the shore, and for forty years one family had kept its "
    "lamp burning. They rowed out with oil and bread every Monday, whatever the weather, and wrote down each "
    "ship that passed. In the winter of 1871 the book has a gap of nine days, which nobody in the town would "
    "explain, until",
]
ROW = "{:<12}{:<6}{:>10}{:>21}{:>21}{:>21}{:>8}{:>10}  {}"
ERRORS = ("rms (transformers)", "max (transformers)", "long (transformers)")
HEADINGS = ("driver", "type", "of range", *ERRORS, "same", "trails by", "")


def read_tokenizer(folder: Path) -> tokenizers.Tokenizer | None:
    if (folder / "tokenizer.json").exists():
        return tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    if (folder / "vocab.json").exists():
        return transformers.AutoTokenizer.from_pretrained(folder).backend_tokenizer
    return None


class Inputs:
    """Ten prompts, as text where there is a tokenizer and room, a long one, and the logits' ids."""

    def __init__(self, folder: Path, positions: int | None, long: int):
        config = transformers.AutoConfig.from_pretrained(folder)
        context, vocabulary = config.max_position_embeddings, config.vocab_size
        self.new_tokens = min(NEW_TOKENS, context // 2)
        room = min(context - self.new_tokens, 400)
        self.tokenizer = read_tokenizer(folder)
        self.prompts = [self.tokenizer.encode(text).ids for text in TEXTS] if self.tokenizer else []
        generator = random.Random(0)
        if not self.prompts or max(map(len, self.prompts)) > room:
            self.tokenizer = None
            self.prompts = [
                generator.choices(range(vocabulary), k=1 + (room - 1) * i // 9) for i in range(10)
            ]
        self.long = generator.choices(range(vocabulary), k=min(long, context - self.new_tokens))
        positions = min(positions or MOST_LOGITS // vocabulary, context)
        self.ids = list(itertools.chain(*reversed(self.prompts)))[:positions]


class Run:
    """The command's answers on one driver in one type. They are made while transformers works."""

    def __init__(self, command: list[str], inputs: Inputs, texts_file: Path, pool: Executor):
        def start(name, *options):
            line = [command[0], name, *command[1:], *options]
            return pool.submit(subprocess.run, line, capture_output=True, encoding="utf-8", check=True)

        def as_ids(ids):
            return "--prompt-ids", ",".join(map(str, ids))

        greedy = ["generate", "--json", "--temperature", "0", "--repetition-penalty", "1"]
        greedy += ["--max-tokens", str(inputs.new_tokens)]
        self._logits = start("logits", *as_ids(inputs.ids))
        self.prompts = [*inputs.prompts, inputs.long]
        if inputs.tokenizer:
            self._samples = [start(*greedy, "--prompts-file", str(texts_file))]
        else:
            self._samples = [start(*greedy, *as_ids(prompt)) for prompt in inputs.prompts]
        # It runs alone, which takes other paths than a batch does.
        self._samples.append(start(*greedy, *as_ids(inputs.long), "--logprobs", "0", "--prompt-logprobs"))

    def logits(self) -> torch.Tensor:
        return torch.tensor(json.loads(self._logits.result().stdout), device=DEVICE)

    def samples(self) -> list[dict]:
        return [json.loads(line) for run in self._samples for line in run.result().stdout.split("\n")[:-1]]


class Reference:
    def __init__(self, folder: Path, inputs: Inputs):
        self.folder, self.inputs = folder, inputs
        self.load = functools.cache(self._load)
        self.model = self.load("f32")
        self.logits = self.forward(self.model, inputs.ids)
        self.range = (self.logits.max() - self.logits.min()).item()
        ends = self.model.generation_config.eos_token_id
        ends = [] if ends is None else torch.tensor(ends).flatten().tolist()
        self.ends = [end for end in ends if 0 <= end < self.logits.shape[1]]
        self.own_error = functools.cache(self._own_error)
        self.log_probabilities = functools.cache(self._log_probabilities)
        self.shortfall = functools.cache(self._shortfall)

    def _load(self, dtype: str):
        return transformers.AutoModelForCausalLM.from_pretrained(self.folder, dtype=TYPES[dtype]).to(DEVICE)

    @staticmethod
    def forward(model, ids, last: int = 0) -> torch.Tensor:
        return (
            model(torch.tensor([ids], device=DEVICE), use_cache=False, logits_to_keep=last).logits[0].float()
        )

    def error(self, logits: torch.Tensor) -> tuple[float, float]:
        """The root mean square and the maximum."""
        difference = (logits - self.logits).abs()
        return difference.square().mean().sqrt().item(), difference.max().item()

    def _own_error(self, dtype: str) -> tuple[float, float]:
        return self.error(self.forward(self.load(dtype), self.inputs.ids))

    def _log_probabilities(self, dtype: str, ids: tuple[int, ...]) -> torch.Tensor:
        """Of each id after the first."""
        logits = self.forward(self.load(dtype), ids[:-1])
        totals = torch.cat([rows.logsumexp(dim=1) for rows in logits.split(64)])
        return logits[range(len(logits)), list(ids[1:])] - totals

    def _shortfall(self, prompt: tuple[int, ...], tokens: tuple[int, ...]) -> float:
        """The most that any of a sample's tokens trails the best one, given those before it.

        It is 0 just where transformers' greedy sample is the same, and takes one pass in place of 64.
        """
        stopped = len(tokens) < self.inputs.new_tokens
        if (
            len(tokens) > self.inputs.new_tokens
            or set(tokens) & set(self.ends)
            or (stopped and not self.ends)
        ):
            return float("inf")
        logits = self.forward(self.model, prompt + tokens, last=len(tokens) + 1)
        chosen = logits[range(len(tokens)), list(tokens)]
        if stopped:
            chosen = torch.cat([chosen, logits[-1, self.ends].max()[None]])
        return (logits[: len(chosen)].max(dim=1).values - chosen).max().item()


def judge_long(sample: dict, reference: Reference, dtype: str) -> tuple[str, bool]:
    """The error of the long sample's log-probabilities, and whether it is small enough."""
    ids = (*reference.inputs.long, *sample["tokens"])
    expected = reference.log_probabilities("f32", ids)
    said = [entry["logprob"] for entry in sample["prompt_logprobs"] + sample["logprobs"]]
    error = torch.tensor(said, device=DEVICE) - expected
    if dtype == "f32":
        highest = error.abs().max().item()
        return f"{highest:.2e}", highest <= LONG_TOLERANCE * reference.range
    own_error = reference.log_probabilities(dtype, ids) - expected
    rms, own_rms = (errors.square().mean().sqrt().item() for errors in (error, own_error))
    return f"{rms:.2e} ({own_rms:.2e})", rms <= own_rms


def judge(run: Run, reference: Reference, dtype: str) -> tuple[list[str], list[str]]:
    """A row's figures, and what falls short."""
    rms, highest = reference.error(run.logits())
    of_range = highest / reference.range
    samples = list(zip(run.prompts, run.samples(), strict=True))
    shortfalls = [reference.shortfall(tuple(prompt), tuple(sample["tokens"])) for prompt, sample in samples]
    if dtype == "f32":
        errors = [f"{rms:.2e}", f"{highest:.2e}"]
        holds = {"logits": of_range <= TOLERANCE, "tokens": all(gap == 0 for gap in shortfalls)}
    else:
        own_rms, own_highest = reference.own_error(dtype)
        errors = [f"{rms:.2e} ({own_rms:.2e})", f"{highest:.2e} ({own_highest:.2e})"]
        # Two logits can each be wrong by the error, in opposite directions.
        close = all(gap <= 2 * own_highest for gap in shortfalls)
        holds = {"rms": rms <= own_rms, "max": highest <= own_highest, "tokens": close}
    long_error, holds["long"] = judge_long(samples[-1][1], reference, dtype)
    errors.append(long_error)
    if tokenizer := reference.inputs.tokenizer:
        holds["text"] = all(
            sample["text"] == tokenizer.decode(prompt + sample["tokens"]) for prompt, sample in samples
        )
    figures = [f"{of_range:.1e}", *errors, f"{shortfalls.count(0)}/{len(samples)}", f"{max(shortfalls):.1e}"]
    return figures, [name for name, held in holds.items() if not held]


def compare(folder: Path, arguments: argparse.Namespace, texts_file: Path, pool: Executor) -> bool:
    inputs = Inputs(folder, arguments.positions, arguments.long)
    runs = {}
    for driver, dtype in itertools.product(arguments.driver, arguments.dtype):
        command = [str(arguments.program), str(folder), "--driver", driver, "--dtype", dtype]
        runs[driver, dtype] = Run(command, inputs, texts_file, pool)
    reference = Reference(folder, inputs)
    kind = "text" if inputs.tokenizer else "ids"
    print(f"\n{folder}: logits at {len(inputs.ids)} positions, {inputs.new_tokens} tokens after {kind}")
    print(f"and after {len(inputs.long)} ids")
    print(ROW.format(*HEADINGS))
    passed = True
    for (driver, dtype), run in runs.items():
        try:
            figures, faults = judge(run, reference, dtype)
        except subprocess.CalledProcessError as error:
            figures, faults = [""] * 6, [f"{error.cmd[1]} gave {error.returncode}: {error.stderr.strip()}"]
        print(
            ROW.format(driver, dtype, *figures, "FAILED: " + ", ".join(faults) if faults else "ok"),
            flush=True,
        )
        passed = passed and not faults
    return passed


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folders", nargs="*", type=Path)
    parser.add_argument(
        "--random", nargs="+", default=[], choices=SHAPES, help="random weights of these shapes"
    )
    parser.add_argument("--driver", nargs="+", default=["auto"])
    parser.add_argument("--dtype", nargs="+", default=["f32"], choices=TYPES)
    parser.add_argument("--positions", type=int, help="how many have their logits compared")
    parser.add_argument("--long", type=int, default=LONG_PROMPT, help="the long prompt's tokens")
    parser.add_argument("--jobs", type=int, default=4 if DEVICE == "cuda" else 1, help="commands at once")
    parser.add_argument("--program", type=Path, default=Path(__file__).parents[1] / "build/bin/microgpt")
    arguments = parser.parse_args()
    if not arguments.folders and not arguments.random:
        parser.error("give a folder or --random")
    for folder in arguments.folders:
        if not (folder / "config.json").is_file():
            parser.error(f"{folder} has no config.json")
    if not arguments.program.is_file():
        parser.error(f"there is no {arguments.program}; build it, or give --program")
    arguments.program = arguments.program.resolve()
    return arguments


def main() -> int:
    arguments = parse_arguments()
    torch.set_grad_enabled(False)
    torch.set_float32_matmul_precision("highest")  # no TF32
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    print(f"transformers {transformers.__version__}, PyTorch {torch.__version__} on {DEVICE}")
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(arguments.jobs) as pool:
        texts_file = Path(scratch, "prompts.txt")
        texts_file.write_text("\n".join(TEXTS), encoding="utf-8")
        passed = [compare(folder, arguments, texts_file, pool) for folder in arguments.folders]
        for shape in arguments.random:
            write_random(shape, Path(scratch, shape))
            passed.append(compare(Path(scratch, shape), arguments, texts_file, pool))
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
