#!/usr/bin/env python3
"""Compares `microgpt tokenize FOLDER` with the tokenizers library on a large mixed text.

Needs: pip install transformers 'tokenizers<1'
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from fixtures.mixed_text import mixed_text
from tokenizers import Tokenizer


def reference(folder: Path) -> Tokenizer:
    if (folder / "tokenizer.json").exists():
        tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    else:
        from transformers import AutoTokenizer, GPT2Tokenizer

        kind = AutoTokenizer if (folder / "tokenizer_config.json").exists() else GPT2Tokenizer
        tokenizer = kind.from_pretrained(folder).backend_tokenizer
    tokenizer.no_truncation()
    tokenizer.no_padding()
    return tokenizer


def our_ids(program: Path, folder: Path, text: str) -> list[int]:
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "text.txt")
        path.write_bytes(text.encode())
        command = [program, "tokenize", folder, "--prompt-file", path]
        result = subprocess.run(command, stdout=subprocess.PIPE, check=False)
    if result.returncode != 0:
        sys.exit(f"{program} failed with status {result.returncode}")
    return json.loads(result.stdout)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="a Hugging Face model's")
    parser.add_argument("--program", type=Path, default=Path(__file__).parents[1] / "build/bin/microgpt")
    parser.add_argument("--characters", type=int, default=2_000_000)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()

    tokenizer = reference(arguments.folder)
    added = [token.content for token in tokenizer.get_added_tokens_decoder().values()]
    text = mixed_text(arguments.characters, arguments.seed, added).lstrip("\ufeff")  # a byte-order mark
    expected = tokenizer.encode(text).ids
    actual = our_ids(arguments.program, arguments.folder, text)
    if actual != expected:
        pairs = enumerate(zip(actual, expected, strict=False))
        at = next((i for i, (ours, theirs) in pairs if ours != theirs), min(len(actual), len(expected)))
        near = slice(max(at - 3, 0), at + 5)
        context = tokenizer.decode(expected[near], skip_special_tokens=False)
        sys.exit(f"id {at} differs, in {context!r}: {actual[near]}, and the library gives {expected[near]}")
    print(f"All {len(expected):,} ids of {len(text.encode()):,} bytes are equal.")


if __name__ == "__main__":
    main()
