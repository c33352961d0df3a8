"""A corpus's size in bytes, words and documents, and a random excerpt for the page."""

import random
from dataclasses import dataclass, field

import numpy as np

from tok_train.corpus.batch import Batch
from tok_train.evaluation import bigram
from tok_train.evaluation.token_documents import Numbered
from tok_train.runtime.arrays import Bytes, Floats, Int64s
from tok_train.runtime.kernels.intrinsics import at
from tok_train.runtime.kernels.jit import kernel
from tok_train.splitting.pieces import decode

_EXCERPT_BYTES = 280

# By code point, whether `str.split` cuts there. The last entry stands for all later ones.
_IS_SPACE = np.array([chr(code).isspace() for code in range(0x3002)], np.uint8)


@dataclass
class CorpusStats:
    name: str
    bytes: int = 0
    words: int = 0
    documents: int = 0
    # Like `documents`, but a long document counts once for each piece that it is read in.
    texts: int = 0
    # From a random place, since the start of a corpus is often a header or a licence.
    excerpt: str = ""
    # The bytes of each group of documents, for intervals.
    group_bytes: Floats = field(default_factory=lambda: np.zeros(bigram.GROUPS))
    _next_excerpt: int = 0
    _random: random.Random = field(default_factory=lambda: random.Random(0))

    def add(self, part: Numbered, words: int) -> None:
        """Add the next batch of the corpus, with its `count_words`."""
        batch, start, lengths = part.batch, self.bytes, np.diff(part.batch.ends, prepend=0)
        self.bytes += len(batch.text)
        self.words += words
        self.documents = int(part.documents[-1])
        self.texts += int(np.count_nonzero(lengths))
        self.group_bytes += bigram.by_group(part.documents, lengths)
        # Reservoir sampling by skips: wherever the corpus ends, each of its bytes is as likely.
        while self._next_excerpt < self.bytes:
            self.excerpt = _excerpt(batch, self._next_excerpt - start)
            self._next_excerpt = int((self._next_excerpt + 1) / self._random.random())


def _excerpt(batch: Batch, position: int) -> str:
    """A few lines of the text that holds the byte at `position`; all of a short text."""
    entry = int(np.searchsorted(batch.ends, position, side="right"))
    first = int(batch.ends[entry - 1]) if entry else 0
    text = batch.text[first : batch.ends[entry]].tobytes()
    start = min(position - first, len(text) - _EXCERPT_BYTES)
    if start < _EXCERPT_BYTES:
        start = 0
    elif line := text.rfind(b"\n", start - _EXCERPT_BYTES, start) + 1:
        start = line
    lines = text[start : start + _EXCERPT_BYTES].decode(errors="ignore")
    return "".join(lines.splitlines(keepends=True)[:8])


@kernel
def count_words(text: Bytes, ends: Int64s) -> int:
    """How many words `str.split` finds in the texts of a batch."""
    words, position = 0, 0
    for entry in range(len(ends)):
        end, follows_space = at(ends, entry), 1
        while position < end:
            code, width = decode(text, position)
            is_space = at(_IS_SPACE, min(code, len(_IS_SPACE) - 1))
            words += follows_space > is_space
            position, follows_space = position + width, is_space
    return words
