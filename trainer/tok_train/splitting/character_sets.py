"""Sets of code points, as `tokenizers` itself sees them.

Python's `re` and `unicodedata` know another version of Unicode, so each set is found by running
`tokenizers` over every code point, once, and is then kept on disk.
"""

import json
from collections.abc import Callable
from functools import cache, lru_cache

import numpy as np
import tokenizers
from numpy.typing import NDArray

from tok_train.runtime.arrays import Bytes
from tok_train.runtime.cache import remembered
from tok_train.runtime.json_files import Json
from tok_train.tokenizer.pipeline import bare_tokenizer

CODE_POINTS = 0x110000

# Sorted edges: the set holds [edges[0], edges[1]), [edges[2], edges[3]) and so on.
CharacterSet = tuple[int, ...]

ANY: CharacterSet = (0, CODE_POINTS)


def literal(character: str) -> CharacterSet:
    return ord(character), ord(character) + 1


def complement(characters: CharacterSet) -> CharacterSet:
    return tuple(sorted(set(characters) ^ set(ANY)))


def holds(characters: CharacterSet, codes: NDArray[np.integer]) -> NDArray[np.bool_]:
    return (np.searchsorted(characters, codes, side="right") % 2).astype(np.bool_)


def member_table(characters: CharacterSet) -> Bytes:
    """For each code point: 1 if the set holds it, else 0."""
    lengths = np.diff([0, *characters, CODE_POINTS])
    return np.repeat(np.arange(len(lengths)).astype(np.uint8) % 2, lengths)


def edges_of(members: NDArray[np.bool_]) -> list[int]:
    """The reverse of `member_table`."""
    return [int(edge) for edge in np.flatnonzero(np.diff(members, prepend=False, append=False))]


@cache
def matched_by(expression: str) -> CharacterSet:
    """The characters that a regex for one character matches."""

    def ask() -> list[int]:
        # Remove the matches with a decoder: unlike Split or a normalizer, it tracks no offsets.
        remover = tokenizers.decoders.Replace(tokenizers.Regex(f"(?:{expression}){{1,999}}"), "")
        members = np.ones(CODE_POINTS, np.bool_)
        for text in every_character():
            members[codes_of(remover.decode([text]))] = False
        return edges_of(members)

    return tuple(remembered(f"regex {tokenizers.__version__} {expression}", ask))


def kept_with(step: Json, witness: str) -> CharacterSet:
    """The characters that a pre-tokenizer keeps in the same word as the character `witness`."""

    def ask() -> list[int]:
        split = bare_tokenizer(pre_tokenizer=step).pre_tokenizer.pre_tokenize_str
        members = np.zeros(CODE_POINTS, np.bool_)
        for text in every_character():
            for run, _ in split(text):
                if split(witness + run[0])[0][0] != witness:
                    members[codes_of(run)] = True
        return edges_of(members)

    return tuple(remembered(f"run {tokenizers.__version__} {json.dumps(step)} {witness}", ask))


def remembered_table(key: str, compute: Callable[[], NDArray[np.integer]]) -> Bytes:
    """A byte for each code point. It is computed once, and cached as runs of equal values."""

    def runs() -> tuple[list[int], list[int]]:
        table = compute()
        starts = np.flatnonzero(np.diff(table, prepend=-1))
        return starts.tolist(), table[starts].tolist()

    starts, values = remembered(key, runs)
    return np.repeat(np.array(values, np.uint8), np.diff(starts, append=CODE_POINTS))


def white_space() -> CharacterSet:
    return complement(kept_with({"type": "WhitespaceSplit"}, "a"))


@lru_cache(maxsize=1)
def every_character(parts: int = 16) -> list[str]:
    codes = np.r_[0:0xD800, 0xE000:CODE_POINTS].astype("<u4")
    return [part.tobytes().decode("utf-32-le") for part in np.array_split(codes, parts)]


def codes_of(text: str) -> NDArray[np.uint32]:
    return np.frombuffer(text.encode("utf-32-le"), "<u4")
