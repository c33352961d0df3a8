"""Gives a long document the words that it would have had without its cuts.

A cut is placed so that no preset notices it. Other pipelines do: `Strip` and `Prepend` act at both
ends of each piece, and a special token may lie across the cut. So the text around each cut is split
both whole and in two halves, and the difference is applied to the words of the two pieces.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import takewhile
from operator import eq

import numpy as np

from tok_train.corpus import long_documents
from tok_train.corpus.batch import Batch
from tok_train.runtime.arrays import Int64s
from tok_train.splitting.pieces import DROPPED, FLAG_BITS, Pieces
from tok_train.tokenizer.pipeline import Pipeline

# The words of one short document.
Split = Callable[[bytes], list[bytes]]

_SENSITIVE_STEPS = {"Prepend", "Strip", "Replace", "Metaspace"}


def notices_cuts(pipeline: Pipeline) -> bool:
    steps = pipeline.normalizers + pipeline.pre_tokenizers
    return any(
        step["type"] in _SENSITIVE_STEPS or step.get("add_prefix_space") for step in steps
    ) or any(
        token["lstrip"] or token["rstrip"] or any(map(str.isspace, token["content"]))
        for token in pipeline.added_tokens
    )


def corrections(batch: Batch, split: Split) -> Counter[bytes]:
    """The words to add to those of the batch, and, with negative counts, those to remove."""
    change: Counter[bytes] = Counter()
    size = long_documents.CONTEXT_BYTES
    for index, (before, after) in batch.contexts.items():
        piece = batch.text[batch.ends[index - 1] if index else 0 : batch.ends[index]]
        if before:
            change.update(_at_cut(before, piece[:size].tobytes(), split)[1])
        if after:
            change.update(_at_cut(piece[-size:].tobytes(), after, split)[0])
    return change


def _at_cut(left: bytes, right: bytes, split: Split) -> tuple[Counter[bytes], Counter[bytes]]:
    """The corrections for the piece before a cut, and for the piece after it.

    Each piece removes only words of its own, so no count ever falls below zero.

    >>> _at_cut(b"to New", b" York now", lambda text: text.replace(b"New York", b"NY").split())
    (Counter({b'New': -1}), Counter({b'NY': 1, b'York': -1}))
    """
    left, right = (side.decode(errors="ignore").encode() for side in (left, right))
    first, second, whole = split(left), split(right), split(left + right)
    same = sum(takewhile(bool, map(eq, first, whole)))
    before, after = Counter[bytes](), Counter(whole[same:])
    before.subtract(first[same:])
    after.subtract(second)
    after = Counter({word: count for word, count in after.items() if count})
    # So long a word may go on beyond the context, and then cannot be told.
    if any(len(word) > long_documents.CONTEXT_BYTES // 2 for word in (*before, *after)):
        return Counter(), Counter()
    return before, after


def corrected(parts: Iterable[Pieces], change: Counter[bytes]) -> Iterator[Pieces]:
    """The words of a batch, in parts, with its `corrections` applied."""
    surplus = -change
    for words in parts:
        for word in +surplus:
            found = _places(words, word)[: surplus[word]]
            words.marks[found] |= DROPPED
            surplus[word] -= len(found)
        yield words
    if missing := list(change.elements()):
        added = Batch.of(missing)
        yield Pieces.ending_at(added.text, added.ends)


def _places(words: Pieces, word: bytes) -> Int64s:
    ends = words.marks >> FLAG_BITS
    found = np.flatnonzero(np.diff(ends, prepend=np.uint32(0)) == len(word))
    found = found[words.marks[found] & DROPPED == 0]
    for distance, byte in enumerate(reversed(word), 1):
        found = found[words.text[ends[found] - distance] == byte]
    return np.asarray(found)
