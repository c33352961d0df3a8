"""One pass over each corpus, in which every tokenizer encodes and decodes the same texts."""

import unicodedata
from collections.abc import Iterator, Mapping
from copy import copy
from dataclasses import dataclass
from functools import partial, reduce
from os.path import commonprefix

import numpy as np

from tok_train.corpus.batch import Batch, SourcePlan
from tok_train.encoding.round_trips import RoundTrips
from tok_train.encoding.text_encoder import TextEncoder
from tok_train.evaluation.corpus_stats import CorpusStats, Texts
from tok_train.evaluation.token_documents import (
    Numbered,
    Occurrences,
    TokenDocuments,
    numbered,
)
from tok_train.runtime.arrays import Int64s
from tok_train.runtime.errors import TokTrainError
from tok_train.runtime.parallel import in_order
from tok_train.runtime.reporting import Reporter
from tok_train.storage.folder import TokenizerFolder
from tok_train.tokenizer.finished import MOST_IDS

_nfc = partial(unicodedata.normalize, "NFC")


@dataclass
class TokenUsage:
    """One tokenizer's token counts and round-trip failures on some text."""

    # By id, how often the token occurs.
    counts: Int64s
    # By id, how often the token was a whole pre-token. Kept only under `ignore_merges`.
    whole_words: Int64s
    round_trip_failures: int = 0
    # The original and the decoded text around the first difference that NFC does not explain.
    first_failure: tuple[str, str] | None = None

    @property
    def tokens(self) -> int:
        return int(self.counts.sum())

    def add(self, later: "TokenUsage") -> None:
        self.counts += later.counts
        self.whole_words += later.whole_words
        self.round_trip_failures += later.round_trip_failures
        self.first_failure = self.first_failure or later.first_failure


class Measurement:
    """How the tokenizer of `folder` encodes each corpus."""

    def __init__(self, folder: TokenizerFolder, follows_documents: bool = False) -> None:
        """`follows_documents`: also note which documents use each token, for an audit."""
        self.name = folder.name
        self.folder = folder
        self.tokenizer = folder.tokenizer
        self.usage_by_corpus: dict[str, TokenUsage] = {}
        if not 0 < self.tokenizer.id_limit <= MOST_IDS:
            raise TokTrainError(
                f"{self.name} has no tokens, or an id of {MOST_IDS:,} or more. "
                "Restore it from its source."
            )
        self.encoder = TextEncoder(self.tokenizer, self.name)
        self._round_trips = RoundTrips(self.encoder)
        self.documents = TokenDocuments(self.tokenizer.id_limit) if follows_documents else None

    def fresh_copy(self) -> "Measurement":
        """A measurement of the same tokenizer without any results. It shares the encoder."""
        fresh = copy(self)
        fresh.usage_by_corpus, fresh.documents = {}, None
        return fresh

    def encode(self, text: str) -> list[int]:
        ids: list[int] = self.encoder.encode(Batch.of([text.encode()])).ids.tolist()
        return ids

    def measure(self, corpus: str, part: Numbered) -> tuple[TokenUsage, Occurrences | None]:
        """Encode and decode a batch, on any thread."""
        batch = part.batch
        encoded = self.encoder.encode(batch, corpus)
        usage = TokenUsage(encoded.counts, np.zeros_like(encoded.counts))
        if self.tokenizer.ignore_merges:
            usage.whole_words = encoded.whole_word_counts()
        usage.round_trip_failures, failures = self._round_trips.failures(batch, encoded, corpus)
        if not self.usage_by_corpus.get(corpus, usage).first_failure:
            differences = (_first_difference(text, back) for text, back in failures)
            usage.first_failure = next(filter(None, differences), None)
        return usage, self.documents.find(encoded, part) if self.documents else None

    def add(self, corpus: str, part: Numbered, usage: TokenUsage, seen: Occurrences | None) -> None:
        """Add the result of `measure`. Call it for the batches in the order of the corpus."""
        if self.usage_by_corpus.setdefault(corpus, usage) is not usage:
            self.usage_by_corpus[corpus].add(usage)
        if self.documents and seen:
            self.documents.add(seen, part)

    def total_counts(self) -> Int64s:
        return reduce(np.add, (usage.counts for usage in self.usage_by_corpus.values()))


@dataclass(frozen=True)
class Comparison:
    corpora: list[CorpusStats]
    measurements: list[Measurement]


def compare(
    measurements: list[Measurement],
    corpora: Mapping[str, SourcePlan],
    reporter: Reporter,
    threads: int,
) -> Comparison:
    """Read each corpus once, and add it to every measurement.

    Args:
        measurements: One for each tokenizer.
        corpora: The planned sources, by name.
        reporter: Gets progress bars, notes, and warnings of damaged records.
        threads: How many batches are encoded at a time. The result does not depend on it.
    """
    for each in measurements:
        if reason := each.encoder.slow_reason:
            reporter.note(
                f"{each.name}: the compiled kernels do not support {reason}, so `tokenizers` "
                "encodes the text, far more slowly. Give a large corpus a --limit."
            )
    Texts.of(Batch())  # Compile before threads start.
    stats = [
        _read(name, numbered(plan.read(name, reporter), name, number), measurements, threads)
        for number, (name, plan) in enumerate(corpora.items())
    ]
    return Comparison(stats, measurements)


def _read(
    name: str, parts: Iterator[Numbered], measurements: list[Measurement], threads: int
) -> CorpusStats:
    def measure(
        part: Numbered,
    ) -> tuple[Numbered, Texts, list[tuple[TokenUsage, Occurrences | None]]]:
        return part, Texts.of(part.batch), [each.measure(name, part) for each in measurements]

    corpus = CorpusStats(name)
    for part, texts, outcomes in in_order(measure, parts, threads):
        corpus.add(texts)
        corpus.documents = int(part.documents[-1])
        for measurement, outcome in zip(measurements, outcomes, strict=True):
            measurement.add(name, part, *outcome)
    corpus.end_group()
    if not corpus.bytes:
        raise TokTrainError(f"the corpus {name} holds no text. Check its path and field.")
    for measurement in measurements:
        if not measurement.usage_by_corpus[name].tokens:
            raise TokTrainError(
                f"{measurement.name} drops all the text of {name}, so there is nothing to "
                "measure. Leave that tokenizer or that corpus out."
            )
    return corpus


def _first_difference(text: str, decoded: str) -> tuple[str, str] | None:
    """An excerpt of each text around the first difference; None if NFC makes the two equal."""
    lines, decoded_lines = text.split("\n"), decoded.split("\n")
    # Normalizing only the lines that differ is 3 times as fast on Vietnamese.
    if len(lines) == len(decoded_lines) and all(
        line == other or _nfc(line) == _nfc(other)
        for line, other in zip(lines, decoded_lines, strict=True)
    ):
        return None
    text, decoded = _nfc(text), _nfc(decoded)
    place = len(commonprefix([text, decoded]))  # noqa: RUF071
    window = slice(max(0, place - 10), place + 15)
    return text[window], decoded[window]
