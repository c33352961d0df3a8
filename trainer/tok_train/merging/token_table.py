"""A few numbers about each token, from which the kernels apply the rules without its text."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tok_train.merging.cells import first_at_least
from tok_train.merging.rules import CONTINUATION, WHOLE, Rules, count_words, missing_bytes
from tok_train.runtime.arrays import Bytes, Int32s, Int64s
from tok_train.runtime.kernels.intrinsics import at, put
from tok_train.runtime.kernels.jit import helper, kernel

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
    traits = np.zeros((size, TRAITS), np.int64)
    known = traits[: len(tokens)]
    lengths = np.fromiter(map(len, tokens), np.int64)
    _hash_texts(np.frombuffer(b"".join(tokens), np.uint8), lengths, known.ravel())
    # A base can have a million tokens, so only the traits that a rule needs are worked out.
    if rules.max_length:
        known[:, LENGTH] = list(map(rules.length, tokens))
    if rules.whole_characters:
        known[:, MISSING] = list(map(missing_bytes, tokens))
    if rules.max_words:
        known[:, WORDS] = list(map(count_words, tokens))
        known[:, EDGES] = [(token[:1] != b" ") + 2 * (token[-1:] != b" ") for token in tokens]
    return TokenTable(
        np.ones(size, np.int32),
        traits.ravel(),
        rules.max_length or 0,
        rules.max_words or 0,
        rules.whole_characters,
        np.sort(np.array([int.from_bytes(token) % _PRIME for token in rules.taken], np.int64)),
        rules.accepts is not None,
    )


@kernel
def _hash_texts(texts: Bytes, lengths: Int64s, traits: Int64s) -> None:
    """Fill in HASH and SCALE for tokens whose texts lie end to end."""
    start = 0
    for token in range(len(lengths)):
        value, scale = 0, 1
        for position in range(start, start + at(lengths, token)):
            value, scale = (256 * value + at(texts, position)) % _PRIME, 256 * scale % _PRIME
        put(traits, token * TRAITS + HASH, value)
        put(traits, token * TRAITS + SCALE, scale)
        start += at(lengths, token)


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
