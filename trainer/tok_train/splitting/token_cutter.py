"""Cuts text at special and added tokens, which are never learned from."""

from typing import NamedTuple

import numpy as np

from tok_train.runtime.arrays import Bytes, Int32s, UInt32s
from tok_train.runtime.json_files import Json
from tok_train.runtime.kernels.intrinsics import at, put
from tok_train.runtime.kernels.jit import helper, kernel
from tok_train.splitting.character_sets import kept_with, member_table, white_space
from tok_train.splitting.edges import end_of_space, start_of_space
from tok_train.splitting.pieces import (
    DROPPED,
    FLAG_BITS,
    FLAGS,
    MARKED,
    Pieces,
    Scratch,
    decode,
    previous_character,
)
from tok_train.splitting.unsupported import Unsupported

# The bits of `_Trie.options`.
_IS_TOKEN, _LSTRIP, _RSTRIP, _SINGLE_WORD = 1, 2, 4, 8
_OPTION_BITS = {"lstrip": _LSTRIP, "rstrip": _RSTRIP, "single_word": _SINGLE_WORD}
_OVERLAP = -1


class _Trie(NamedTuple):
    """Nodes in breadth-first order, so the children of a node are neighbours. The root is 0."""

    first_child: Int32s
    byte: Bytes
    # The option bits of the token that ends at each node, or 0 if none does.
    options: Bytes
    # The child of the root for each byte, or 0.
    entry: Int32s


class _Characters(NamedTuple):
    is_space: Bytes
    is_word: Bytes


class TokenCutter:
    """Takes the leftmost, then longest, token, as `tokenizers` does.

    The token becomes a piece with `flags`. White space that it strips becomes a separate dropped
    piece, and the text after it is flagged MARKED.

    >>> from tok_train.splitting.pieces import ADDED
    >>> cut = TokenCutter({b"<mask>": {"lstrip": True}}, ADDED)
    >>> cut(Pieces.of(["a <mask> b"]), Scratch()).words()
    [b'a', b' b']
    """

    def __init__(self, tokens: dict[bytes, Json], flags: int) -> None:
        """`tokens` maps the text to look for to its entry in `added_tokens`."""
        self._flags = flags
        self._shortest = min(map(len, tokens))
        self._trie = _trie(tokens)
        self._characters = None
        if self._trie.options.max() > _IS_TOKEN:
            word = kept_with({"type": "Whitespace"}, "a")
            self._characters = _Characters(member_table(white_space()), member_table(word))

    def __call__(self, pieces: Pieces, scratch: Scratch) -> Pieces:
        most = len(pieces.marks) + 4 * (len(pieces.text) // self._shortest) + 1
        marks = scratch.array(self, most, np.uint32)
        count = _cut(*pieces, self._trie, self._characters, self._flags, marks)
        if count == _OVERLAP:
            raise Unsupported("an added token in the white space that another one strips")
        return Pieces(pieces.text, marks[:count])


def _trie(tokens: dict[bytes, Json]) -> _Trie:
    """It is built one level at a time, for all tokens at once: there may be 50,000 slots."""
    texts = sorted(tokens)
    data, lengths = np.frombuffer(b"".join(texts), np.uint8), np.fromiter(map(len, texts), np.int64)
    starts = lengths.cumsum() - lengths
    # The node that each token has reached. Each node but the root has an edge, parent << 8 | byte.
    reached, levels, nodes = np.zeros_like(lengths), [], 1
    for depth in range(lengths.max()):
        longer = np.flatnonzero(lengths > depth)
        edges = reached[longer] << 8 | data[starts[longer] + depth]
        is_new = np.diff(edges, prepend=-1) > 0
        reached[longer] = nodes - 1 + is_new.cumsum()
        levels.append(edges[is_new])
        nodes += len(levels[-1])
    options, entry = np.zeros(nodes, np.uint8), np.zeros(256, np.int32)
    options[reached] = _IS_TOKEN
    for key, bit in _OPTION_BITS.items():
        options[reached[[bool(tokens[text].get(key)) for text in texts]]] |= bit
    entry[levels[0]] = 1 + np.arange(len(levels[0]))
    edges = np.concatenate(levels)
    first_child = 1 + np.searchsorted(edges >> 8, np.arange(nodes + 1))
    return _Trie(first_child.astype(np.int32), np.r_[0, edges].astype(np.uint8), options, entry)


@helper
def _next_candidate(text: Bytes, position: int, entry: Int32s) -> int:
    """The next byte that can start a token. Testing eight at once is 1.2 times as fast."""
    while position + 8 <= len(text):
        seen = 0
        for offset in range(8):
            seen |= at(entry, at(text, position + offset))
        if seen:
            break
        position += 8
    while position < len(text) and not at(entry, at(text, position)):
        position += 1
    return position


@helper
def _longest_token(text: Bytes, position: int, end: int, trie: _Trie) -> tuple[int, int]:
    """The end and the options of the longest token at `position`. With none: position + 1, 0."""
    node, token_end, options = at(trie.entry, at(text, position)), position + 1, 0
    while node:
        position += 1
        if at(trie.options, node):
            token_end, options = position, at(trie.options, node)
        parent, node = node, 0
        if position < end:
            for child in range(at(trie.first_child, parent), at(trie.first_child, parent + 1)):
                if at(trie.byte, child) == at(text, position):
                    node = child
    return token_end, options


@helper
def _touches_word(text: Bytes, start: int, first: int, last: int, end: int, is_word: Bytes) -> bool:
    """Whether text[first:last] has a word character beside it, within text[start:end]."""
    if first > start and at(is_word, decode(text, previous_character(text, first))[0]):
        return True
    return last < end and at(is_word, decode(text, last)[0]) != 0


@kernel
def _cut(
    text: Bytes,
    parents: UInt32s,
    trie: _Trie,
    characters: _Characters | None,
    token_flags: int,
    marks: UInt32s,
) -> int:
    """Returns the number of marks, or _OVERLAP.

    If no token has options, `characters` is None, and numba leaves out the code for them.
    """
    count, end, position = 0, 0, -1
    for parent in range(len(parents)):
        mark = at(parents, parent)
        start, end = end, mark >> FLAG_BITS
        flags, searched, taken = mark & FLAGS, start, start
        while not flags & DROPPED:
            if position < searched:
                position = _next_candidate(text, searched, trie.entry)
            if position >= end:
                break
            searched, options = _longest_token(text, position, end, trie)
            first, last = position, searched
            if characters is not None:
                is_space, is_word = characters
                if options & _SINGLE_WORD and _touches_word(text, start, first, last, end, is_word):
                    continue
                if options and position < taken:
                    return _OVERLAP
                if options & _LSTRIP:
                    first = start_of_space(text, taken, position, is_space)
                if options & _RSTRIP:
                    last = end_of_space(text, searched, end, is_space)
            if options:
                put(marks, count, first << FLAG_BITS | flags)
                put(marks, count + 1, position << FLAG_BITS | DROPPED)
                count += 1 + (first < position)
                put(marks, count, searched << FLAG_BITS | token_flags)
                put(marks, count + 1, last << FLAG_BITS | DROPPED)
                count += 1 + (searched < last)
                flags, taken = MARKED, last
        put(marks, count, end << FLAG_BITS | flags)
        count += 1
    return count
