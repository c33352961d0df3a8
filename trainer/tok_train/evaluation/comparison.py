"""One pass over each corpus, in which every tokenizer encodes and decodes the same texts."""

import unicodedata
from collections.abc import Callable, Iterator, Mapping
from copy import copy
from dataclasses import dataclass
from functools import partial, reduce
from itertools import chain
from os.path import commonprefix

import numpy as np

from tok_train.api.corpora import Corpus
from tok_train.corpus.batch import Batch, TextSource
from tok_train.encoding.round_trips import RoundTrips
from tok_train.encoding.text_encoder import TextEncoder
from tok_train.evaluation.audit.secrets import SecretFinder
from tok_train.evaluation.bigram import PairCounter, Scorer, by_group
from tok_train.evaluation.corpus_stats import CorpusStats, count_words
from tok_train.evaluation.token_documents import InOrder, Numbered, TokenDocuments, numbered
from tok_train.runtime.arrays import Floats, Int64s
from tok_train.runtime.errors import TokTrainError, damaged
from tok_train.runtime.parallel import in_order
from tok_train.runtime.reporting import Reporter
from tok_train.runtime.text import listed, quoted
from tok_train.tokenizer.finished import MOST_IDS
from tok_train.tokenizer.folder import TokenizerFolder

_nfc = partial(unicodedata.normalize, "NFC")
# A secret that reaches into the excerpt of a failure is looked for this far on either side.
_SECRET_REACH = 200


@dataclass
class TokenUsage:
    """One tokenizer's token counts and round-trip failures on some text."""

    # By id, how often the token occurs.
    counts: Int64s
    # By id, how often the token was a whole pre-token. Kept only under `ignore_merges`.
    whole_words: Int64s
    # The tokens of each group of documents.
    by_group: Floats
    round_trip_failures: int = 0
    # What happened to the first that differs by more than a leading space, which `verify` accepts.
    first_loss: str | None = None

    @property
    def tokens(self) -> int:
        return int(self.counts.sum())

    def add(self, later: "TokenUsage") -> None:
        self.counts += later.counts
        self.whole_words += later.whole_words
        self.by_group += later.by_group
        self.round_trip_failures += later.round_trip_failures
        self.first_loss = self.first_loss or later.first_loss


class Measurement:
    """How the tokenizer of `folder` encodes each corpus."""

    def __init__(self, folder: TokenizerFolder, follows_documents: bool = False) -> None:
        """`follows_documents`: also note which documents use each token, for an audit."""
        self.name = folder.name
        self.folder = folder
        self.tokenizer = folder.tokenizer
        self.usage_by_corpus: dict[str, TokenUsage] = {}
        if not 0 < self.tokenizer.id_limit <= MOST_IDS:
            raise damaged(self.name, f"has no tokens, or an id of {MOST_IDS:,} or more")
        self.encoder = TextEncoder(self.tokenizer, self.name)
        self._round_trips = RoundTrips(self.encoder)
        self._has_nfc = any(step["type"] == "NFC" for step in self.tokenizer.normalizers)
        self.documents = TokenDocuments(self.tokenizer.id_limit) if follows_documents else None
        # Set by `fit_bigrams`.
        self.bigram: Scorer | None = None

    def fresh_copy(self) -> "Measurement":
        """A measurement of the same tokenizer without any results. It shares the encoder."""
        fresh = copy(self)
        fresh.usage_by_corpus, fresh.documents, fresh.bigram = {}, None, None
        return fresh

    def encode(self, text: str) -> list[int]:
        ids: list[int] = self.encoder.encode(Batch.of([text.encode()])).ids.tolist()
        return ids

    def measure(self, part: Numbered) -> Iterator[InOrder]:
        """Encode and decode a batch, on any thread."""
        corpus, batch = part.corpus, part.batch
        encoded = self.encoder.encode(batch, corpus)
        tokens = by_group(part.documents, np.diff(encoded.ends, prepend=0))
        usage = TokenUsage(encoded.counts, np.zeros_like(encoded.counts), tokens)
        if self.tokenizer.ignore_merges:
            usage.whole_words = encoded.whole_word_counts()
        usage.round_trip_failures, failures = self._round_trips.failures(batch, encoded, corpus)
        if self._has_nfc:  # It changes only the spelling of a character, which `verify` accepts.
            changed = [(_nfc(a), _nfc(b)) for a, b in failures if _differs_beyond_nfc(a, b)]
            usage.round_trip_failures, failures = len(changed), iter(changed)
        if not self.usage_by_corpus.get(corpus, usage).first_loss:
            losses = (two for two in failures if len({one.removeprefix(" ") for one in two}) > 1)
            usage.first_loss = next((_described(*loss) for loss in losses), None)
        yield partial(self._add, corpus, usage)
        if self.documents:
            yield self.documents.find(part, encoded)
        if self.bigram:
            yield self.bigram.score(part, encoded)

    def _add(self, corpus: str, usage: TokenUsage) -> None:
        if self.usage_by_corpus.setdefault(corpus, usage) is not usage:
            self.usage_by_corpus[corpus].add(usage)

    def total_counts(self) -> Int64s:
        return reduce(np.add, (usage.counts for usage in self.usage_by_corpus.values()))


def compare(
    measurements: list[Measurement],
    corpora: Mapping[str, Corpus | TextSource],
    reporter: Reporter,
    threads: int,
) -> list[CorpusStats]:
    """Read each corpus once, add it to every measurement, and return the corpora's sizes.

    Args:
        measurements: One for each tokenizer.
        corpora: The sources, by name.
        reporter: Gets progress bars, notes, and warnings of damaged records.
        threads: How many batches are encoded at a time. The result does not depend on it.
    """
    _note_slow_encoders(measurements, reporter)
    sizes = {name: CorpusStats(name) for name in corpora}

    def measure(part: Numbered) -> list[InOrder]:
        add = partial(sizes[part.corpus].add, part, count_words(part.batch.text, part.batch.ends))
        return [add, *(rest for each in measurements for rest in each.measure(part))]

    for number, (name, corpus) in enumerate(corpora.items()):
        _for_each(measure, numbered(corpus.read(name, reporter), name, number), threads)
        for each in measurements:
            if not each.usage_by_corpus[name].tokens:
                raise TokTrainError(
                    f"{each.name} drops all the text of {name}, so there is nothing to "
                    "measure. Leave that tokenizer or that corpus out."
                )
    return list(sizes.values())


def fit_bigrams(
    measurements: list[Measurement],
    corpora: Mapping[str, Corpus | TextSource],
    reporter: Reporter,
    threads: int,
) -> None:
    """Read the corpora once, and give each measurement a bigram model of all of them together."""
    _note_slow_encoders(measurements, reporter)
    counters = {each: PairCounter() for each in measurements}

    def count(part: Numbered) -> list[InOrder]:
        return [
            counter.count(part.batch, each.encoder.encode(part.batch, part.corpus))
            for each, counter in counters.items()
        ]

    for name, corpus in corpora.items():
        _for_each(count, numbered(corpus.read(name, reporter), name, 0), threads)
    for each, counter in counters.items():
        if not counter.distinct_pairs:
            raise TokTrainError(
                f"no document of --fit has two tokens of {each.name}, so there is nothing to fit. "
                "Check its path, --field and --documents."
            )
        each.bigram = Scorer(counter.fitted(each.tokenizer.id_limit, len(each.tokenizer.tokens)))


def _note_slow_encoders(measurements: list[Measurement], reporter: Reporter) -> None:
    for reason in dict.fromkeys(filter(None, (each.encoder.slow_reason for each in measurements))):
        names = [each.name for each in measurements if each.encoder.slow_reason == reason]
        reporter.note(
            f"{listed(names)}: the compiled kernels do not support {reason}, so `tokenizers` "
            "encodes the text, far more slowly. Give a large corpus a --limit."
        )


def _for_each(
    work: Callable[[Numbered], list[InOrder]], parts: Iterator[Numbered], threads: int
) -> None:
    for rest in chain.from_iterable(in_order(work, parts, threads)):
        rest()


def _differs_beyond_nfc(text: str, decoded: str) -> bool:
    lines, decoded_lines = text.split("\n"), decoded.split("\n")
    # Normalizing only the lines that differ is 3 times as fast on Vietnamese.
    return len(lines) != len(decoded_lines) or any(
        line != other and _nfc(line) != _nfc(other)
        for line, other in zip(lines, decoded_lines, strict=True)
    )


def _described(text: str, decoded: str) -> str:
    """An excerpt of each text around their first difference, unless a secret is near."""
    place = len(commonprefix([text, decoded]))  # noqa: RUF071
    if any(SecretFinder([]).find(text[max(0, place - _SECRET_REACH) : place + _SECRET_REACH])):
        return "a text with a key or an address returns changed"
    window = slice(max(0, place - 10), place + 15)
    return f"{quoted(text[window])} returns as {quoted(decoded[window])}"
