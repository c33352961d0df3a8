"""Encodes and counts the tokens of batches of text, with the kernels or else `tokenizers`."""

import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import numpy as np
from tokenizers import Tokenizer

from tok_train.corpus.batch import Batch
from tok_train.encoding.exact_cuts import with_exact_cuts
from tok_train.encoding.word_cache import WordCache
from tok_train.encoding.word_model import WordModel
from tok_train.runtime.arrays import Int32s, Int64s
from tok_train.runtime.errors import TokTrainError, library_errors
from tok_train.runtime.kernels.intrinsics import at, put
from tok_train.runtime.kernels.jit import kernel
from tok_train.runtime.machine import usable_cores
from tok_train.runtime.parallel import in_order
from tok_train.splitting.fast import FastSplitter
from tok_train.splitting.pieces import Pieces, Scratch
from tok_train.splitting.unsupported import Unsupported
from tok_train.tokenizer.finished import FinishedTokenizer
from tok_train.tokenizer.pipeline import Pipeline, saved_steps

# One batch at a time: `tokenizers` uses all cores, and hundreds of bytes of memory for each byte.
_LIBRARY_LOCK = threading.Lock()


class Encoded(NamedTuple):
    """The ids of a batch. They are valid until the same thread encodes another."""

    ids: Int32s
    # For each entry of the batch, where its ids end.
    ends: Int64s
    # The ids of word i are ids[word_bounds[i] : word_bounds[i + 1]]. These are the pre-tokenizer's
    # words if the model has `ignore_merges`. Otherwise they may be longer or shorter.
    word_bounds: Int32s
    # How often each id occurs.
    counts: Int64s
    # True only if the text was merely cut into words, with no character changed or added.
    is_verbatim: bool = False

    def whole_word_counts(self) -> Int64s:
        """How often each id is a word by itself."""
        counts = np.zeros_like(self.counts)
        _count_whole_words(self.ids, self.word_bounds, counts)
        return counts


class TextEncoder:
    """Encodes as `tokenizers` does with `add_special_tokens=False`. Threads may share it.

    >>> model = {"type": "BPE", "vocab": {"a": 0, "b": 1, "ab": 2}, "merges": [["a", "b"]]}
    >>> document = {"model": model, "pre_tokenizer": {"type": "WhitespaceSplit"}}
    >>> encoded = TextEncoder(FinishedTokenizer(document)).encode(Batch.of([b"aab ab", b"ba"]))
    >>> encoded.ids.tolist(), encoded.ends.tolist()
    ([0, 2, 2, 1, 0], [3, 5])
    """

    def __init__(
        self, tokenizer: FinishedTokenizer, name: str = "the tokenizer", may_be_short: bool = False
    ) -> None:
        """`name` stands for the tokenizer in errors.

        If the text `may_be_short`, `tokenizers` encodes the first of it, up to a byte for each id.
        That takes a quarter of the time that building the kernels' tables does.
        """
        self.tokenizer = tokenizer
        self.name = name
        # Why some text had to be encoded by `tokenizers`, or None if none has been.
        self.slow_reason: str | None = None
        self._compiled: tuple[FastSplitter, WordModel] | None = None
        self._thread, self._compiling = threading.local(), threading.Lock()
        self._bytes_to_spare = tokenizer.id_limit * may_be_short
        if not may_be_short:
            self._compile()

    def _compile(self) -> None:
        with self._compiling:
            if self._compiled or self.slow_reason:
                return
            try:
                model = WordModel.of(self.tokenizer)
                pipeline = _loaded_pipeline(self.tokenizer.loaded)
                self._compiled = FastSplitter(with_exact_cuts(pipeline, self.tokenizer)), model
            except Unsupported as reason:
                self.slow_reason = str(reason)

    def encode(self, batch: Batch, corpus: str = "the text") -> Encoded:
        """Encode each entry of `batch` by itself. `corpus` names it in errors."""
        self._bytes_to_spare -= len(batch.text)
        if self._bytes_to_spare > 0:
            # The kernels can run some regexes that `tokenizers` gives up on.
            with suppress(TokTrainError), self.in_library(corpus):
                return _encode_by_library(batch, self.tokenizer)
        self._compile()
        if self._compiled:
            try:
                return self._encode_by_kernels(batch, *self._compiled)
            except Unsupported as reason:
                self.slow_reason = str(reason)
        with self.in_library(corpus):
            return _encode_by_library(batch, self.tokenizer)

    @contextmanager
    def in_library(self, corpus: str) -> Iterator[Tokenizer]:
        """Use the tokenizer in `tokenizers`, one thread at a time, with its errors explained."""

        def explain(reason: str) -> TokTrainError:
            return TokTrainError(
                f"{self.name} fails on {corpus} in `tokenizers`: {reason}. "
                "Leave that tokenizer or that corpus out."
            )

        with _LIBRARY_LOCK, library_errors(explain):
            yield self.tokenizer.loaded

    def _encode_by_kernels(self, batch: Batch, splitter: FastSplitter, model: WordModel) -> Encoded:
        own = self._thread
        if not hasattr(own, "cache"):
            own.cache, own.scratch = WordCache(model), Scratch()
        documents = Pieces.ending_at(batch.text, batch.ends)
        words, word_ends = splitter.split_documents(documents, own.scratch)
        ids, bounds = own.cache.encode(words, own.scratch)
        ends = bounds.take(word_ends).astype(np.int64)
        return Encoded(ids, ends, bounds, _counts(ids, self.tokenizer), words.text is batch.text)


def _encode_by_library(batch: Batch, tokenizer: FinishedTokenizer) -> Encoded:
    loaded, needs_words = tokenizer.loaded, tokenizer.ignore_merges
    # The fast call does not tell which pre-token a token is from.
    encode = loaded.encode_batch if needs_words else loaded.encode_batch_fast
    encodings = encode(list(batch.texts()), add_special_tokens=False)
    ids = np.fromiter(chain.from_iterable(each.ids for each in encodings), np.int32)
    ends = np.cumsum([len(each) for each in encodings], dtype=np.int64)
    bounds = np.append(0, ends)
    if needs_words:
        words = np.fromiter(chain.from_iterable(each.word_ids for each in encodings), np.int64)
        bounds = np.sort(np.append(bounds, np.flatnonzero(np.diff(words)) + 1))
    return Encoded(ids, ends, bounds.astype(np.int32), _counts(ids, tokenizer))


def _loaded_pipeline(loaded: Tokenizer) -> Pipeline:
    added = [token.__getstate__() for token in loaded.get_added_tokens_decoder().values()]
    return replace(Pipeline.of_document(saved_steps(loaded)), added_tokens=added)


def _counts(ids: Int32s, tokenizer: FinishedTokenizer) -> Int64s:
    counts = np.zeros(tokenizer.id_limit, np.int64)
    _count(ids, counts)
    return counts


@kernel
def _count(ids: Int32s, counts: Int64s) -> None:
    for position in range(len(ids)):
        put(counts, at(ids, position), at(counts, at(ids, position)) + 1)


@kernel
def _count_whole_words(ids: Int32s, bounds: Int32s, counts: Int64s) -> None:
    for word in range(len(bounds) - 1):
        start = at(bounds, word)
        if start < len(ids):  # The last words may have no tokens.
            # Adding 0 for a longer word costs less than a branch that cannot be predicted.
            is_whole = at(bounds, word + 1) == start + 1
            put(counts, at(ids, start), at(counts, at(ids, start)) + is_whole)


def count_tokens(
    tokenizer: FinishedTokenizer, name: str, batches: Iterable[Batch], threads: int | None = None
) -> Int64s:
    """Each id's count in the corpus `name`, with added tokens but not the post-processor's."""
    encoder = TextEncoder(tokenizer)
    counts = in_order(
        lambda batch: encoder.encode(batch, name).counts, batches, threads or usable_cores()
    )
    return sum(counts, np.zeros(tokenizer.id_limit, np.int64))
