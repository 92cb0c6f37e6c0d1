"""Writes the tables of characters in include/microgpt_cuda/model/bpe. Needs: pip install 'tokenizers<1'

It asks the tokenizers library about every code point, and not a Unicode database: the library's two regex
engines, its normalizers and Rust itself each have a Unicode version of their own, and our ids must equal its
ids.
"""

import textwrap
from collections.abc import Callable, Iterable
from pathlib import Path

import tokenizers
from tokenizers import AddedToken, Regex, Tokenizer, models, normalizers, pre_tokenizers

FOLDER = Path(__file__).resolve().parents[1] / "include/microgpt_cuda/model/bpe"
CHARACTERS = [chr(point) for point in range(0x110000) if not 0xD800 <= point < 0xE000]
# In the order of `unicode::category_names`.
CATEGORIES = "CnCcCfCoLuLlLtLmLoMnMcMeNdNlNoPcPdPsPePiPfPoSmScSkSoZsZlZp"
CATEGORY_BITS = 5
CLASS_BITS = 10

Test = Callable[[str], bool]


def matches(pattern: str) -> Test:
    remover = normalizers.Replace(Regex(f"[^{pattern}]+"), "")
    found: set[str] = set()
    for at in range(0, len(CHARACTERS), 4096):
        found.update(remover.normalize_str("".join(CHARACTERS[at : at + 4096])))
    return found.__contains__


def is_cut_out(step: pre_tokenizers.PreTokenizer) -> Test:
    return lambda character: len(step.pre_tokenize_str("a" + character)) == 2


def is_in_word() -> Test:
    tokenizer = Tokenizer(models.BPE())
    tokenizer.add_tokens([AddedToken("<>", single_word=True)])
    return lambda character: not tokenizer.encode("<>" + character).ids


def is_accent() -> Test:
    strip = normalizers.StripAccents().normalize_str
    return lambda character: not strip(character)


def normal_form_tests() -> list[Test]:
    """Of the classes `combining`, `composed`, `compatible` and `base`."""
    nfc, nfd, nfkd = (form().normalize_str for form in (normalizers.NFC, normalizers.NFD, normalizers.NFKD))
    parts = {character: apart for character in CHARACTERS if (apart := nfd(character)) != character}
    whole = [apart for character, apart in parts.items() if nfc(character) == character]
    firsts = {apart[0] for apart in whole}
    seconds = {part for apart in whole for part in apart[1:]}

    def is_combining(character: str) -> bool:
        if character in parts:
            return nfc(character) != character or is_combining(parts[character][0])
        between = f"\u0345{character}\u0334"  # the last and the first in the order of marks
        return character in seconds or nfd(between) != between

    return [
        is_combining,
        parts.__contains__,
        lambda character: nfkd(character) != parts.get(character, character),
        lambda character: character in parts or character in firsts,
    ]


def runs(value_of: Callable[[str], int], bits: int) -> Iterable[str]:
    last = None
    for character in CHARACTERS:
        if (value := value_of(character)) != last:
            yield f"0x{ord(character) << bits | value:X},"
        last = value


def lowercase_ranges() -> Iterable[str]:
    lower = normalizers.Lowercase().normalize_str
    ranges: list[list[int]] = []
    for character in CHARACTERS:
        point, shift = ord(character), ord(lower(character)[0]) - ord(character)
        if shift == 0:
            continue
        first, last, step, last_shift = ranges[-1] if ranges else (0, 0, 0, 0)
        if shift == last_shift and point - last in ((1, 2) if first == last else (step,)):
            ranges[-1] = [first, point, point - last, shift]
        else:
            ranges.append([point, point, 1, shift])
    return (f"{{0x{first:X},0x{last:X},{step},{shift}}}," for first, last, step, shift in ranges)


def write(name: str, comment: str, declaration: str, entries: Iterable[str]) -> None:
    table = textwrap.fill(" ".join(entries), 110, initial_indent="  ", subsequent_indent="  ")
    (FOLDER / name).write_text(f"""\
// Written by tools/make_unicode_table.py from tokenizers {tokenizers.__version__}. Do not edit.
#pragma once

#include <cstdint>

namespace microgpt::detail::unicode {{

/// {comment}
// clang-format off
inline constexpr {declaration} = {{
{table}
}};
// clang-format on

}}  // namespace microgpt::detail::unicode
""")


def main() -> None:
    categories = [matches(rf"\p{{{CATEGORIES[at : at + 2]}}}") for at in range(0, len(CATEGORIES), 2)]
    write(
        "category_table.hpp",
        f"Runs of code points of one category, in order: the first << {CATEGORY_BITS} | the category.",
        "std::uint32_t category_runs[]",
        runs(lambda given: next(i for i, test in enumerate(categories) if test(given)), CATEGORY_BITS),
    )
    # In the order of the bits of `unicode::Class`.
    classes = [
        matches(r"\s"),
        matches(r"\w"),
        is_in_word(),
        is_cut_out(pre_tokenizers.Digits()),
        is_cut_out(pre_tokenizers.Punctuation()),
        is_accent(),
        *normal_form_tests(),
    ]
    write(
        "class_table.hpp",
        f"Runs of code points that have the same classes, in order: the first << {CLASS_BITS} | the classes.",
        "std::uint32_t class_runs[]",
        runs(lambda given: sum(test(given) << bit for bit, test in enumerate(classes)), CLASS_BITS),
    )
    write(
        "lowercase_table.hpp",
        "Ranges of capitals, in order: the first, the last, the step, and the distance to lower case.",
        "std::int32_t lowercase_ranges[][4]",
        lowercase_ranges(),
    )


if __name__ == "__main__":
    main()
