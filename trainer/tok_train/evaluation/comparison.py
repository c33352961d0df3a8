"""One pass over each corpus, in which every tokenizer encodes and decodes the same texts."""

import random
import unicodedata
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import reduce
from itertools import chain
from os.path import commonprefix

import numpy as np
from tokenizers import Encoding

from tok_train.evaluation.corpora import Continuation, Corpus
from tok_train.runtime.arrays import Int64s
from tok_train.runtime.errors import TokTrainError, library_errors
from tok_train.runtime.reporting import Reporter
from tok_train.runtime.text import quoted
from tok_train.storage.folder import TokenizerFolder
from tok_train.tokenizer.finished import MOST_IDS

_EXCERPT_BYTES = 280


@dataclass
class Reading:
    """What a corpus holds, whatever the tokenizer."""

    name: str
    bytes: int = 0
    words: int = 0
    # Documents, a long one counted once for each piece that it is read in.
    texts: int = 0
    excerpt: str = ""


@dataclass
class TokenUsage:
    """What one tokenizer made of one corpus."""

    # By id.
    counts: Int64s
    # By id, how often the token was a whole pre-token. Kept only under `ignore_merges`.
    whole_words: Int64s
    round_trip_failures: int = 0
    # A few characters around the first difference that NFC does not explain: read, and decoded.
    first_failure: tuple[str, str] | None = None

    @property
    def tokens(self) -> int:
        return int(self.counts.sum())


class Measurement:
    """How the tokenizer of `folder` encodes each corpus."""

    def __init__(self, folder: TokenizerFolder) -> None:
        self.name = folder.name
        self.folder = folder
        self.tokenizer = folder.tokenizer
        self.usage_by_corpus: dict[str, TokenUsage] = {}
        if not 0 < self.tokenizer.id_limit <= MOST_IDS:
            raise TokTrainError(
                f"{self.name} has no tokens, or an id of {MOST_IDS:,} or more. "
                "Restore it from its source."
            )

    def encode(self, text: str) -> list[int]:
        with self._explaining(quoted(text)):
            return self.tokenizer.encode(text)

    def count(self, corpus: str, texts: list[str]) -> None:
        """Add `texts` to the tally of `corpus`."""
        limit, tokenizer = self.tokenizer.id_limit, self.tokenizer.loaded
        if corpus not in self.usage_by_corpus:
            self.usage_by_corpus[corpus] = TokenUsage(
                np.zeros(limit, np.int64), np.zeros(limit, np.int64)
            )
        usage = self.usage_by_corpus[corpus]
        # The fast call does not tell which pre-token a token is from.
        needs_words = self.tokenizer.ignore_merges
        encode = tokenizer.encode_batch if needs_words else tokenizer.encode_batch_fast
        with self._explaining(corpus):
            encodings = encode(texts, add_special_tokens=False)
            id_lists = [encoding.ids for encoding in encodings]
            decoded = tokenizer.decode_batch(id_lists, skip_special_tokens=False)

        ids = np.fromiter(chain.from_iterable(id_lists), np.int64)
        usage.counts += np.bincount(ids, minlength=limit)
        if needs_words:
            usage.whole_words += np.bincount(ids[_are_whole_words(encodings)], minlength=limit)
        for text, back in zip(texts, decoded, strict=True):
            # Metaspace drops a text's leading space. A piece has one only because it was cut there.
            if text != back and not (isinstance(text, Continuation) and text == " " + back):
                usage.round_trip_failures += 1
                if not usage.first_failure:
                    text, back = (unicodedata.normalize("NFC", one) for one in (text, back))
                    usage.first_failure = _first_difference(text, back) if text != back else None

    def total_counts(self) -> Int64s:
        return reduce(np.add, (usage.counts for usage in self.usage_by_corpus.values()))

    def _explaining(self, what: str) -> AbstractContextManager[None]:
        return library_errors(
            lambda reason: TokTrainError(
                f"{self.name} fails on {what} in `tokenizers`: {reason}. "
                "Leave that tokenizer or that corpus out."
            )
        )


@dataclass(frozen=True)
class Comparison:
    readings: list[Reading]
    measurements: list[Measurement]


def compare(
    measurements: list[Measurement], corpora: Sequence[Corpus], reporter: Reporter
) -> Comparison:
    """Read each of `corpora` once, and add it to every one of `measurements`."""
    return Comparison([_read(corpus, measurements, reporter) for corpus in corpora], measurements)


def _read(corpus: Corpus, measurements: list[Measurement], reporter: Reporter) -> Reading:
    reading, rng = Reading(corpus.name), random.Random(0)
    for texts in corpus.groups(reporter):
        size = sum(len(text.encode()) for text in texts)
        reading.bytes += size
        reading.words += sum(len(text.split()) for text in texts)
        reading.texts += len(texts)
        # Every part of the corpus has the same chance: its start is often a header or a licence.
        if rng.random() * reading.bytes <= size:
            reading.excerpt = _excerpt(texts, rng)
        for measurement in measurements:
            measurement.count(corpus.name, texts)
    if not reading.bytes:
        raise TokTrainError(f"the corpus {corpus.name} holds no text. Check its path and field.")
    for measurement in measurements:
        if not measurement.usage_by_corpus[corpus.name].tokens:
            raise TokTrainError(
                f"{measurement.name} drops all the text of {corpus.name}, so there is nothing to "
                "measure. Leave that tokenizer or that corpus out."
            )
    return reading


def _excerpt(texts: list[str], rng: random.Random) -> str:
    """A few lines from a random place of one text; all of a short text."""
    (text,) = rng.choices(texts, [len(text) for text in texts])
    start = rng.randrange(max(1, len(text) - _EXCERPT_BYTES))
    if start < _EXCERPT_BYTES:
        start = 0
    elif line := text.rfind("\n", start - _EXCERPT_BYTES, start) + 1:
        start = line
    lines = text[start : start + _EXCERPT_BYTES].encode()[:_EXCERPT_BYTES].decode(errors="ignore")
    return "".join(lines.splitlines(keepends=True)[:8])


def _are_whole_words(encodings: list[Encoding]) -> np.ndarray:
    # The -1 after each text parts its last word from the first word of the next.
    words = np.fromiter(
        chain([-1], *((*encoding.word_ids, -1) for encoding in encodings)), np.int64
    )
    middle = words[1:-1]
    alone: np.ndarray = (middle != words[:-2]) & (middle != words[2:])
    return np.compress(middle >= 0, alone)


def _first_difference(text: str, decoded: str) -> tuple[str, str]:
    place = len(commonprefix([text, decoded]))  # noqa: RUF071
    window = slice(max(0, place - 10), place + 15)
    return text[window], decoded[window]
