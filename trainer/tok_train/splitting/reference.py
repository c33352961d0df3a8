"""Splits text with `tokenizers` itself. This is slow, and defines which words are right."""

import queue
import threading
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property

from tokenizers import Encoding, Tokenizer

from tok_train.runtime.budget import Allowance
from tok_train.runtime.errors import TokTrainError, library_errors
from tok_train.runtime.machine import release_memory
from tok_train.runtime.text import quoted
from tok_train.tokenizer.byte_alphabet import from_stand_ins
from tok_train.tokenizer.pipeline import Pipeline, bare_tokenizer

# Measured: the bytes of memory that `tokenizers` takes to encode one byte of normalized text.
_MEMORY_PER_BYTE = 160
_BYTES_AT_ONCE = 50_000
_CHARACTERS_MEASURED_AT_ONCE = 4096
# A call times out after 10 seconds, plus one for each 20 kB that the threads are splitting at the
# time. That allows for about a fiftieth of the usual speed.
_PATIENCE_SECONDS = 10
_SLOWEST_BYTES_A_SECOND = 20_000
_SECONDS_A_WAIT = 1.0


class ReferenceSplitter:
    """Splits with any pipeline. Threads may share it.

    >>> ReferenceSplitter(Pipeline([], [{"type": "Whitespace"}], [])).count_words(["a b, a"])
    {b'a': 2, b'b': 1, b',': 1}
    """

    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        self._to_bytes = from_stand_ins if pipeline.byte_level else str.encode
        # The bytes of memory that all threads together may use in `tokenizers`.
        self.memory = Allowance()

    @cached_property
    def _tokenizer(self) -> Tokenizer:
        pipeline = self._pipeline
        # A Unigram model without real tokens returns each word whole, as an unknown token.
        # `encode_batch` then gives the words without holding the GIL.
        return bare_tokenizer(
            **pipeline.parts(),
            added_tokens=[token | {"id": n} for n, token in enumerate(pipeline.added_tokens, 1)],
            model={"type": "Unigram", "unk_id": 0, "vocab": [["\0\U0010ffff\0", 0.0]]},
        )

    def count_words(self, texts: Iterable[str]) -> dict[bytes, int]:
        counts: Counter[str] = Counter()
        for words in self._split(texts):
            counts.update(words)
        return {self._to_bytes(word) or b"": count for word, count in counts.items()}

    def words(self, texts: Iterable[str]) -> Iterator[list[bytes]]:
        """The words of each text, in order, without the added tokens."""
        for words in self._split(texts):
            yield [self._to_bytes(word) or b"" for word in words]

    def _split(self, texts: Iterable[str]) -> Iterator[list[str]]:
        waiting: list[str] = []
        size = 0
        for text in texts:
            waiting.append(text)
            size += self._largest_size(text) + 8
            if size >= _BYTES_AT_ONCE:
                yield from self._split_within_budget(waiting, size)
                waiting, size = [], 0
        yield from self._split_within_budget(waiting, size)

    def _largest_size(self, text: str) -> int:
        """The bytes of the text before or after normalizing, whichever is more."""
        size, step = len(text.encode()), _CHARACTERS_MEASURED_AT_ONCE
        if not self._pipeline.normalizers:
            return size
        with library_errors(lambda reason: _cannot_split([text], reason)):
            normalize = self._tokenizer.normalizer.normalize_str
            parts = (normalize(text[start : start + step]) for start in range(0, len(text), step))
            return max(size, sum(len(part.encode()) for part in parts))

    def _split_within_budget(self, texts: list[str], size: int) -> Iterator[list[str]]:
        needed, longest = _MEMORY_PER_BYTE * size, max(texts, key=len, default="")[:200]
        purpose = f"for `tokenizers` to split the text that starts with {quoted(longest)}"
        with self.memory.holding(needed, purpose, waits=True):
            try:
                yield from map(_words_of, self._encode(texts))
            finally:
                if needed > self.memory.size // 8:
                    release_memory()

    def _encode(self, texts: list[str]) -> list[Encoding]:
        """`tokenizers` cannot be interrupted, so it runs on a thread that can be left behind."""
        outcomes: queue.SimpleQueue[list[Encoding] | BaseException] = queue.SimpleQueue()

        def encode() -> None:
            try:
                with library_errors(lambda reason: _cannot_split(texts, reason)):
                    outcomes.put(self._tokenizer.encode_batch(texts, add_special_tokens=False))
            except BaseException as error:
                outcomes.put(error)

        threading.Thread(target=encode, daemon=True).start()
        # Count the waits instead of reading the clock, so that a suspended job does not time out.
        seconds, load = 0.0, 0
        while seconds <= _PATIENCE_SECONDS + load // _SLOWEST_BYTES_A_SECOND:
            load = max(load, self.memory.held // _MEMORY_PER_BYTE)
            with suppress(queue.Empty):
                outcome = outcomes.get(timeout=_SECONDS_A_WAIT)
                if isinstance(outcome, BaseException):
                    raise outcome
                return outcome
            seconds += _SECONDS_A_WAIT
        raise _cannot_split(texts, f"a regex is still backtracking after {seconds:.0f} seconds")


def _words_of(encoding: Encoding) -> list[str]:
    words: list[str] = encoding.tokens
    if any(ids := encoding.ids):
        return [word for word, added in zip(words, ids, strict=True) if not added]
    return words


def _cannot_split(texts: list[str], reason: str) -> TokTrainError:
    longest = max(texts, key=len, default="")
    return TokTrainError(
        f"`tokenizers` cannot split the document of {len(longest):,} characters that starts with "
        f"{quoted(longest)}, or one near it: {reason}. Remove it, or use a preset pre_tokenizer."
    )
