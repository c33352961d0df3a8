"""Cuts text at special and added tokens, which are never learned from."""

from typing import NamedTuple

import numpy as np

from tok_train.runtime.arrays import Bytes, Int32s, UInt32s
from tok_train.runtime.intrinsics import at, put
from tok_train.runtime.jit import helper, kernel
from tok_train.splitting.pieces import DROPPED, FLAG_BITS, MARKED, Pieces, Scratch
from tok_train.splitting.regex_syntax import Unsupported

_PLAIN, _WITH_OPTIONS = 1, 2


class _Trie(NamedTuple):
    """Nodes in breadth-first order, so the children of a node are neighbours. The root is 0."""

    first_child: Int32s
    byte: Bytes
    token_kind: Bytes
    # The child of the root for each byte, or 0.
    entry: Int32s


class TokenCutter:
    """Takes the leftmost, then longest, token, as `tokenizers` does."""

    def __init__(self, tokens: dict[bytes, bool]) -> None:
        """`tokens` tells for each whether it has lstrip, rstrip or single_word."""
        prefixes = {token[:length] for token in tokens for length in range(len(token) + 1)}
        nodes = sorted(prefixes, key=lambda prefix: (len(prefix), prefix))
        numbers = {prefix: number for number, prefix in enumerate(nodes)}
        parents = [numbers[prefix[:-1]] for prefix in nodes[1:]]
        kinds = {token: _WITH_OPTIONS if options else _PLAIN for token, options in tokens.items()}
        self._shortest = min(map(len, tokens))
        self._trie = _Trie(
            (np.searchsorted(parents, np.arange(len(nodes) + 1)) + 1).astype(np.int32),
            np.array([0, *(prefix[-1] for prefix in nodes[1:])], np.uint8),
            np.array([kinds.get(prefix, 0) for prefix in nodes], np.uint8),
            np.array([numbers.get(bytes([byte]), 0) for byte in range(256)], np.int32),
        )

    def __call__(self, pieces: Pieces, scratch: Scratch) -> Pieces:
        most = len(pieces.marks) + 2 * (len(pieces.text) // self._shortest)
        marks = scratch.array(self, most, np.uint32)
        count = _cut(pieces.text, pieces.marks, self._trie, marks)
        if count < 0:
            raise Unsupported("text that holds a token with lstrip, rstrip or single_word")
        return Pieces(pieces.text, marks[:count])


@helper
def _next_candidate(text: Bytes, position: int, end: int, entry: Int32s) -> int:
    while position + 8 <= end:
        seen = 0
        for offset in range(8):
            seen |= at(entry, at(text, position + offset))
        if seen:
            break
        position += 8
    while position < end and not at(entry, at(text, position)):
        position += 1
    return position


@helper
def _longest_token(text: Bytes, position: int, end: int, trie: _Trie) -> tuple[int, int]:
    """The end and the kind of the longest token at `position`; kind 0 if there is none."""
    node, token_end, kind = at(trie.entry, at(text, position)), 0, 0
    while node:
        position += 1
        if at(trie.token_kind, node):
            token_end, kind = position, at(trie.token_kind, node)
        parent, node = node, 0
        if position < end:
            for child in range(at(trie.first_child, parent), at(trie.first_child, parent + 1)):
                if at(trie.byte, child) == at(text, position):
                    node = child
    return token_end, kind


@kernel
def _cut(text: Bytes, parents: UInt32s, trie: _Trie, marks: UInt32s) -> int:
    """Returns the number of marks, or -1 on meeting a token with options."""
    count, end, position = 0, 0, -1
    for parent in range(len(parents)):
        mark = at(parents, parent)
        start, end = end, mark >> FLAG_BITS
        flags = mark & (MARKED | DROPPED)
        while not flags & DROPPED:
            if position < start:
                position = _next_candidate(text, start, len(text), trie.entry)
            if position >= end:
                break
            token_end, kind = _longest_token(text, position, end, trie)
            if kind == _WITH_OPTIONS:
                return -1
            if kind:
                put(marks, count, position << FLAG_BITS | flags)
                put(marks, count + 1, token_end << FLAG_BITS | DROPPED)
                count, flags = count + 2, MARKED
            start = token_end if kind else position + 1
        put(marks, count, end << FLAG_BITS | flags)
        count += 1
    return count
