"""A corpus's size in bytes, words and documents, and a random excerpt for the page."""

import random
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from tok_train.corpus.batch import Batch
from tok_train.evaluation import bigram
from tok_train.runtime.arrays import Bytes, Floats, Int64s
from tok_train.runtime.kernels.intrinsics import at, put
from tok_train.runtime.kernels.jit import helper, kernel
from tok_train.splitting.pieces import decode, previous_character

_EXCERPT_BYTES = 280
# The excerpt is sampled from groups of texts. A group ends when it reaches either limit.
_GROUP_CHARACTERS = 3_000_000
_GROUP_TEXTS = 20_000

# By code point, whether `str.split` cuts there. The last entry stands for all later ones.
_IS_SPACE = np.array([chr(code).isspace() for code in range(0x3002)], np.uint8)
_BLOCK = 128


class Texts(NamedTuple):
    """The non-empty texts of a batch."""

    text: Bytes
    starts: Int64s
    ends: Int64s
    characters: Int64s
    # The number of whitespace-separated words in all the texts.
    words: int

    @classmethod
    def of(cls, batch: Batch) -> "Texts":
        ends, characters = batch.ends, np.diff(batch.ends, prepend=0)
        if not characters.all():
            ends, characters = ends[characters > 0], characters[characters > 0]
        starts = ends - characters
        return cls(batch.text, starts, ends, characters, _count_words(batch.text, ends, characters))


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
    # The bytes of each group of documents that the bootstrap resamples. Kept only with `--fit`.
    bootstrap_bytes: Floats = field(default_factory=lambda: np.zeros(bigram.GROUPS))
    _group: list[tuple[Texts, range]] = field(default_factory=list)
    _group_texts: int = 0
    _group_characters: int = 0
    _group_start: int = 0
    _random: random.Random = field(default_factory=lambda: random.Random(0))

    def add(self, texts: Texts) -> None:
        """Add the next batch of the corpus. After the last batch, call `end_group`."""
        self.words += texts.words
        self.texts += len(texts.ends)
        first = 0
        while first < len(texts.ends):
            totals = texts.characters[first : first + _GROUP_TEXTS - self._group_texts].cumsum()
            room = _GROUP_CHARACTERS - self._group_characters
            taken = min(int(np.searchsorted(totals, room)) + 1, len(totals))
            self._group.append((texts, range(first, first + taken)))
            self._group_texts += taken
            self._group_characters += int(totals[taken - 1])
            self.bytes += int(texts.ends[first + taken - 1] - texts.starts[first])
            first += taken
            if self._group_characters >= _GROUP_CHARACTERS or self._group_texts == _GROUP_TEXTS:
                self.end_group()

    def end_group(self) -> None:
        """Reservoir sampling: take the excerpt from this group, with its share of the bytes."""
        if self._group and self._random.random() * self.bytes <= self.bytes - self._group_start:
            members = [(texts, entry) for texts, entries in self._group for entry in entries]
            weights = [int(texts.characters[entry]) for texts, entry in members]
            ((texts, entry),) = self._random.choices(members, weights)
            text = texts.text[texts.starts[entry] : texts.ends[entry]]
            self.excerpt = _excerpt(str(text.data, "utf-8"), self._random)
        self._group, self._group_start = [], self.bytes
        self._group_texts = self._group_characters = 0


def _excerpt(text: str, chance: random.Random) -> str:
    """A few lines from a random place; all of a short text."""
    start = chance.randrange(max(1, len(text) - _EXCERPT_BYTES))
    if start < _EXCERPT_BYTES:
        start = 0
    elif line := text.rfind("\n", start - _EXCERPT_BYTES, start) + 1:
        start = line
    lines = text[start : start + _EXCERPT_BYTES].encode()[:_EXCERPT_BYTES].decode(errors="ignore")
    return "".join(lines.splitlines(keepends=True)[:8])


@kernel
def _count_words(text: Bytes, ends: Int64s, lengths: Int64s) -> int:
    """Return the number of words, and convert `lengths` in place from bytes to characters."""
    words, position, entry, follows_space = 0, 0, 0, 1
    while position < len(text):
        stop = min(position + _BLOCK, len(text))
        if stop - position == _BLOCK and _is_ascii(text, position):
            words += (follows_space > _is_space(text, position)) + _later_word_starts(
                text, position
            )
            position, follows_space = stop, _is_space(text, stop - 1)
        while position < stop:
            while at(ends, entry) <= position:
                entry += 1
            width, is_space = decode(text, position)[1], _is_space(text, position)
            put(lengths, entry, at(lengths, entry) - (width - 1))
            words += follows_space > is_space
            position, follows_space = position + width, is_space
    # The loop above saw one word where a text ends, and the next starts, without whitespace.
    for entry in range(len(ends) - 1):
        end = at(ends, entry)
        words += not (_is_space(text, previous_character(text, end)) or _is_space(text, end))
    return words


@helper
def _is_space(text: Bytes, position: int) -> int:
    return at(_IS_SPACE, min(decode(text, position)[0], len(_IS_SPACE) - 1))


# These three helpers have no branches, so LLVM vectorizes them: twice as fast on ASCII text.
@helper
def _is_ascii(text: Bytes, block: int) -> bool:
    seen = 0
    for offset in range(_BLOCK):
        seen |= at(text, block + offset)
    return seen < 0x80


@helper
def _later_word_starts(text: Bytes, block: int) -> int:
    starts = 0
    for place in range(block + 1, block + _BLOCK):
        starts += _is_ascii_space(at(text, place - 1)) > _is_ascii_space(at(text, place))
    return starts


@helper
def _is_ascii_space(byte: int) -> bool:
    return (byte >= 0x09) & (byte <= 0x0D) | (byte >= 0x1C) & (byte <= 0x20)
