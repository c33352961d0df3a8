"""Sets of code points, as `tokenizers` itself sees them.

Python's `re` and `unicodedata` know another version of Unicode, so each set is found by running
`tokenizers` over every code point, once, and is then kept on disk.
"""

import json
from functools import cache

import numpy as np
import tokenizers
from numpy.typing import NDArray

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


def edges_of(members: NDArray[np.bool_]) -> list[int]:
    return [int(edge) for edge in np.flatnonzero(np.diff(members, prepend=False, append=False))]


@cache
def matched_by(expression: str) -> CharacterSet:
    """The characters that a regex for one character matches."""

    def ask() -> list[int]:
        # The Replace decoder tracks no offsets, so it is far quicker than Split or a normalizer.
        remover = tokenizers.decoders.Replace(tokenizers.Regex(f"(?:{expression}){{1,999}}"), "")
        members = np.ones(CODE_POINTS, np.bool_)
        for text in _every_character():
            members[_codes(remover.decode([text]))] = False
        return edges_of(members)

    return tuple(remembered(f"regex {tokenizers.__version__} {expression}", ask))


def kept_with(step: Json, witness: str) -> CharacterSet:
    """The characters that a pre-tokenizer keeps in one run with `witness`."""

    def ask() -> list[int]:
        split = bare_tokenizer(pre_tokenizer=step).pre_tokenizer.pre_tokenize_str
        members = np.zeros(CODE_POINTS, np.bool_)
        for text in _every_character():
            for run, _ in split(text):
                if split(witness + run[0])[0][0] != witness:
                    members[_codes(run)] = True
        return edges_of(members)

    return tuple(remembered(f"run {tokenizers.__version__} {json.dumps(step)} {witness}", ask))


def _every_character() -> list[str]:
    codes = np.r_[0:0xD800, 0xE000:CODE_POINTS].astype("<u4")
    return [part.tobytes().decode("utf-32-le") for part in np.array_split(codes, 16)]


def _codes(text: str) -> NDArray[np.uint32]:
    return np.frombuffer(text.encode("utf-32-le"), "<u4")
