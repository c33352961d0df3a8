"""Tables that give a replacement for each character, such as its lower case."""

import json
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import tokenizers

from tok_train.runtime.arrays import Bytes, Int32s, Int64s
from tok_train.runtime.cache import remembered
from tok_train.runtime.json_files import Json
from tok_train.splitting.character_sets import CODE_POINTS, codes_of, every_character
from tok_train.tokenizer.pipeline import bare_tokenizer, joined

# An entry of `by_byte` holds up to 7 bytes, and their number in its top byte.
LENGTH_SHIFT = 56
# In `by_byte`: this byte starts a character that must be looked up in `by_code`.
LOOK_UP = -1


class CharacterMap(NamedTuple):
    # For each byte, what to write in its place. This spares ASCII the look-up in `by_code`.
    by_byte: Int64s
    # For each code point: 0 if it stays, else where its replacement starts in `replacements`.
    by_code: Int32s
    # The replacements in UTF-8, each followed by a NUL.
    replacements: Bytes
    # The most bytes that one character becomes.
    longest: int
    keeps_ascii: bool


def character_map(characters: str, replacements: str) -> CharacterMap:
    """`replacements` has a text for each of `characters`, each followed by a NUL.

    >>> table = character_map("ßé", "ss\\0e\\0")
    >>> table.replacements[table.by_code[ord("ß")] :][:2].tobytes()
    b'ss'
    """
    pool = np.frombuffer(bytearray(f"\0{replacements}".encode()), np.uint8)
    starts = np.flatnonzero(pool == 0) + 1
    by_code = np.zeros(CODE_POINTS, np.int32)
    by_code[codes_of(characters)] = starts[:-1]
    by_byte = np.arange(256) | 1 << LENGTH_SHIFT
    encoded = np.frombuffer(characters.encode(), np.uint8)
    by_byte[encoded[encoded >= 0xC0]] = LOOK_UP
    for code in np.flatnonzero(by_code[:128]):
        text = pool[by_code[code] :][:8].tobytes().partition(b"\0")[0]
        packed = int.from_bytes(text, "little") | len(text) << LENGTH_SHIFT
        by_byte[code] = packed if len(text) < 8 else LOOK_UP
    longest = int(np.diff(starts).max(initial=4))
    return CharacterMap(by_byte, by_code, pool, longest, not by_code[:128].any())


def map_of_normalizers(*steps: Json) -> CharacterMap:
    """What these normalizers make of each single character, found by running `tokenizers`."""
    return _map_of_normalizer(json.dumps(joined("normalizer", list(steps)), sort_keys=True))


@lru_cache(maxsize=8)
def _map_of_normalizer(normalizer: str) -> CharacterMap:
    def ask() -> tuple[str, str]:
        normalize = bare_tokenizer(normalizer=json.loads(normalizer)).normalizer.normalize_str
        changes: dict[str, str] = {}
        for block in every_character(parts=256):
            # Normalize a block at once, with | between its characters: no normalizer changes |.
            # A few characters become | themselves, and then the block is done one by one.
            results = normalize("|".join(block)).split("|")
            if len(results) != len(block):
                results = list(map(normalize, block))
            changes |= {old: new for old, new in zip(block, results, strict=True) if old != new}
        return "".join(changes), "".join(f"{new}\0" for new in changes.values())

    return character_map(*remembered(f"map {tokenizers.__version__} {normalizer}", ask))
