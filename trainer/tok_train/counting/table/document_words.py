"""The distinct words of each document in a batch."""

import numpy as np

from tok_train.counting.table.word_keys import KEY_BYTES, key_hash, word_key
from tok_train.counting.table.word_sums import SALT, WordSum, add_word
from tok_train.counting.words import Words
from tok_train.runtime.arrays import Bytes, Int64s, UInt32s
from tok_train.runtime.kernels.intrinsics import at
from tok_train.runtime.kernels.jit import kernel
from tok_train.splitting.pieces import DROPPED, FLAG_BITS, Pieces


def words_by_document(pieces: Pieces, document_ends: Int64s) -> Words:
    """A word is listed once for each document that has it, with its count there.

    `document_ends` are indexes into the pieces. Here the documents are `a b a` and `a`:

    >>> pieces = Pieces.ending_at(np.frombuffer(b"abaa", np.uint8), np.array([1, 2, 3, 4]))
    >>> list(words_by_document(pieces, np.array([3, 4])).items())
    [(b'a', 2), (b'b', 1), (b'a', 1)]
    """
    longest = int(np.diff(document_ends, prepend=0).max(initial=0))
    total = WordSum.with_room(longest.bit_length() + 1, len(pieces.marks), len(pieces.text))
    padded = np.concatenate((pieces.text, np.zeros(KEY_BYTES, np.uint8)))
    return total.words(_add_documents(total, padded, pieces.marks, document_ends))


@kernel
def _add_documents(total: WordSum, text: Bytes, marks: UInt32s, document_ends: Int64s) -> int:
    distinct = piece = start = 0
    for document in range(len(document_ends)):
        stop, earlier = at(document_ends, document), distinct
        # A short document uses only the first slots, which stay in the processor's cache.
        bits = 1
        while 1 << bits < 2 * (stop - piece):
            bits += 1
        while piece < stop:
            mark = at(marks, piece)
            length = (mark >> FLAG_BITS) - start
            if length and not mark & DROPPED:
                first, second = word_key(text, start, length)
                digest = key_hash(first, second, SALT)
                distinct = add_word(total, bits, earlier, distinct, text, start, length, digest, 1)
            piece, start = piece + 1, start + length
    return distinct
