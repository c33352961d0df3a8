"""A few numbers about each token, from which the kernels apply the rules without its text."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tok_train.merging.cells import first_at_least
from tok_train.merging.rules import CONTINUATION, WHOLE, Rules, count_words, missing_bytes
from tok_train.runtime.arrays import Int32s, Int64s
from tok_train.runtime.kernels.intrinsics import at, put
from tok_train.runtime.kernels.jit import helper

# A pair's key is left << 32 | right.
RIGHT_BITS = 2**32 - 1

# A token's traits. MISSING is as rules.missing_bytes gives it. EDGES is 1 if the token starts
# inside a word, plus 2 if it ends inside one. HASH is its text as a number, modulo _PRIME, and
# SCALE is 256 to the power of its length. KEY is that of the pair which made it.
LENGTH, MISSING, WORDS, EDGES, HASH, SCALE, KEY = range(7)
TRAITS = 7
_PRIME = 2**31 - 1


class TokenTable(NamedTuple):
    # The cells that each token covers.
    spans: Int32s
    traits: Int64s
    # As in Rules, with 0 for no limit.
    max_length: int
    max_words: int
    whole_characters: bool
    # Sorted. Python must be asked about a token with one of these hashes, or any if `always_ask`.
    taken_hashes: Int64s
    always_ask: bool


def token_table(tokens: Sequence[bytes], size: int, rules: Rules) -> TokenTable:
    """A table that starts with `tokens`, and has room for `size` tokens in all."""
    traits = np.zeros(size * TRAITS, np.int64)
    traits[: len(tokens) * TRAITS] = [trait for token in tokens for trait in _traits(token, rules)]
    return TokenTable(
        np.ones(size, np.int32),
        traits,
        rules.max_length or 0,
        rules.max_words or 0,
        rules.whole_characters,
        np.sort(np.fromiter(map(_hash, rules.taken), np.int64)),
        rules.accepts is not None,
    )


def _hash(token: bytes) -> int:
    return int.from_bytes(token) % _PRIME


def _traits(token: bytes, rules: Rules) -> tuple[int, ...]:
    edges = (token[:1] != b" ") + 2 * (token[-1:] != b" ")
    length, scale = rules.length(token), pow(256, len(token), _PRIME)
    return length, missing_bytes(token), count_words(token), edges, _hash(token), scale, 0


@helper
def _joint_words(traits: Int64s, left: int, right: int) -> int:
    """The number of words in the token that two others make."""
    share_a_word = at(traits, left + EDGES) >> 1 & at(traits, right + EDGES)
    return at(traits, left + WORDS) + at(traits, right + WORDS) - share_a_word


@helper
def is_allowed(tokens: TokenTable, key: int) -> bool:
    """Whether a pair passes the rules that need no text."""
    traits, left, right = tokens.traits, (key >> 32) * TRAITS, (key & RIGHT_BITS) * TRAITS
    if 0 < tokens.max_length < at(traits, left + LENGTH) + at(traits, right + LENGTH):
        return False
    if 0 < tokens.max_words < _joint_words(traits, left, right):
        return False
    if tokens.whole_characters:
        missing, follower = at(traits, left + MISSING), at(traits, right + MISSING)
        return follower == CONTINUATION if missing > 0 else missing == follower == WHOLE
    return True


@helper
def describe(tokens: TokenTable, token: int, key: int) -> None:
    """Fill in the traits of `token`, as the merge of the pair `key`."""
    traits, spans = tokens.traits, tokens.spans
    put(spans, token, at(spans, key >> 32) + at(spans, key & RIGHT_BITS))
    new, left, right = token * TRAITS, (key >> 32) * TRAITS, (key & RIGHT_BITS) * TRAITS
    scale = at(traits, right + SCALE)
    put(traits, new + LENGTH, at(traits, left + LENGTH) + at(traits, right + LENGTH))
    put(traits, new + MISSING, max(at(traits, left + MISSING) - 1, WHOLE))
    put(traits, new + WORDS, _joint_words(traits, left, right))
    put(traits, new + EDGES, at(traits, left + EDGES) & 1 | at(traits, right + EDGES) & 2)
    put(traits, new + HASH, (at(traits, left + HASH) * scale + at(traits, right + HASH)) % _PRIME)
    put(traits, new + SCALE, at(traits, left + SCALE) * scale % _PRIME)
    put(traits, new + KEY, key)


@helper
def must_ask(tokens: TokenTable, token: int) -> bool:
    """Whether Python must look at the text of `token` to tell if it is allowed."""
    taken, wanted = tokens.taken_hashes, at(tokens.traits, token * TRAITS + HASH)
    place = first_at_least(taken, wanted, 0)
    return tokens.always_ask or (place < len(taken) and at(taken, place) == wanted)
