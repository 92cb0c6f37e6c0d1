"""Writes include/microgpt_cuda/model/bpe/unicode_table.hpp. Needs: pip install 'tokenizers<1'

It asks the tokenizers library about every code point, and not a Unicode database: the library's two regex
engines and Rust itself each have a Unicode version of their own, and our ids must equal its ids.
"""

from collections.abc import Callable
from pathlib import Path

import tokenizers
from tokenizers import AddedToken, Regex, Tokenizer, models, pre_tokenizers

OUTPUT = Path(__file__).resolve().parents[1] / "include/microgpt_cuda/model/bpe/unicode_table.hpp"
SURROGATES = range(0xD800, 0xE000)
RUNS_A_LINE = 8

Test = Callable[[str], bool]


def matches(pattern: str) -> Test:
    remover = pre_tokenizers.Split(Regex(pattern), "removed")
    return lambda character: not remover.pre_tokenize_str(character)


def is_digit() -> Test:
    digits = pre_tokenizers.Digits(individual_digits=True)
    return lambda character: len(digits.pre_tokenize_str("a" + character)) == 2


def is_in_word() -> Test:
    tokenizer = Tokenizer(models.BPE())
    tokenizer.add_tokens([AddedToken("<>", single_word=True)])
    return lambda character: not tokenizer.encode("<>" + character).ids


def main() -> None:
    # In the order of the bits of `unicode::Class`.
    tests = [matches(r"\p{L}"), matches(r"\p{N}"), matches(r"\s"), is_digit(), is_in_word()]
    runs: list[int] = []
    for point in range(0x110000):
        classes = 0 if point in SURROGATES else sum(test(chr(point)) << bit for bit, test in enumerate(tests))
        if not runs or runs[-1] & 0xFF != classes:
            runs.append(point << 8 | classes)
    rows = (runs[at : at + RUNS_A_LINE] for at in range(0, len(runs), RUNS_A_LINE))
    table = "\n".join("    " + " ".join(f"0x{run:08X}," for run in row) for row in rows)
    OUTPUT.write_text(f"""\
// Written by tools/make_unicode_table.py from tokenizers {tokenizers.__version__}. Do not edit.
#pragma once

#include <cstdint>

namespace microgpt::detail::unicode {{

/// Runs of code points that have the same classes, in order: the run's first << 8 | its classes.
// clang-format off
inline constexpr std::uint32_t runs[] = {{
{table}
}};
// clang-format on

}}  // namespace microgpt::detail::unicode
""")


if __name__ == "__main__":
    main()
