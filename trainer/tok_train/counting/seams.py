"""Gives a long document the words that it would have had without its cuts.

A cut never changes the words of a preset. It can with other pipelines: `Strip` and `Prepend` act
at both ends of each piece, and a special token may lie across the cut. So the text around each cut
is split both whole and in two halves, and the difference is applied to the two pieces' words.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import takewhile
from operator import eq

import numpy as np

from tok_train.corpus import long_documents
from tok_train.corpus.batch import Batch
from tok_train.runtime.arrays import Bytes, UInt32s
from tok_train.runtime.kernels.intrinsics import at, put
from tok_train.runtime.kernels.jit import kernel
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
    # A word this long may go on beyond the context, so the correction could be wrong.
    if any(len(word) > long_documents.CONTEXT_BYTES // 2 for word in (*before, *after)):
        return Counter(), Counter()
    return before, after


def corrected(parts: Iterable[Pieces], change: Counter[bytes]) -> Iterator[Pieces]:
    """The words of a batch, in parts, with its `corrections` applied."""
    surplus = -change
    for words in parts:
        for word in +surplus:
            surplus[word] -= _drop(*words, np.frombuffer(word, np.uint8), surplus[word])
        yield words
    if missing := list(change.elements()):
        added = Batch.of(missing)
        yield Pieces.ending_at(added.text, added.ends)


@kernel
def _drop(text: Bytes, marks: UInt32s, word: Bytes, most: int) -> int:
    """Flag up to `most` occurrences of the word as dropped. Returns how many."""
    dropped = end = 0
    for piece in range(len(marks)):
        start, end = end, at(marks, piece) >> FLAG_BITS
        if end - start == len(word) and not at(marks, piece) & DROPPED:
            same = 0
            while same < len(word) and at(text, start + same) == at(word, same):
                same += 1
            if same == len(word):
                put(marks, piece, at(marks, piece) | DROPPED)
                dropped += 1
                if dropped == most:
                    break
    return dropped
