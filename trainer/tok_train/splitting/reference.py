"""Words as `tokenizers` itself cuts them: slow, and the definition of right."""

import sys
import threading
from collections import Counter
from collections.abc import Iterable
from functools import cached_property

from tokenizers import Tokenizer

from tok_train.runtime.errors import TokTrainError, library_errors
from tok_train.runtime.machine import release_memory
from tok_train.runtime.sizes import byte_size
from tok_train.runtime.text import quoted
from tok_train.tokenizer.byte_alphabet import from_stand_ins
from tok_train.tokenizer.pipeline import Pipeline, bare_tokenizer

# Measured: what `tokenizers` takes to encode one byte.
_MEMORY_PER_BYTE = 160
_CHARACTERS_AT_ONCE = 50_000


class ReferenceSplitter:
    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        # What all threads together may take for encodings.
        self.memory = sys.maxsize
        self._in_use = 0
        self._freed = threading.Condition()

    @cached_property
    def _tokenizer(self) -> Tokenizer:
        pipeline = self._pipeline
        # A Unigram model that knows nothing returns each word whole, as an unknown token.
        # `encode_batch` then gives the words without holding the GIL.
        return bare_tokenizer(
            **pipeline.parts(),
            added_tokens=[token | {"id": n} for n, token in enumerate(pipeline.added_tokens, 1)],
            model={"type": "Unigram", "unk_id": 0, "vocab": [["\0\U0010ffff\0", 0.0]]},
        )

    def count_words(self, texts: Iterable[str]) -> dict[bytes, int]:
        counts: Counter[str] = Counter()
        waiting: list[str] = []
        size = 0
        for text in texts:
            waiting.append(text)
            size += len(text) + 8
            if size >= _CHARACTERS_AT_ONCE:
                self._count(waiting, counts)
                waiting, size = [], 0
        self._count(waiting, counts)
        spell = from_stand_ins if self._pipeline.byte_level else str.encode
        return {spell(word) or b"": count for word, count in counts.items()}

    def _count(self, texts: list[str], counts: Counter[str]) -> None:
        needed = _MEMORY_PER_BYTE * len("".join(texts).encode())
        if needed > self.memory:
            raise TokTrainError(
                f"`tokenizers` needs {byte_size(needed)} to split the text that starts with "
                f"{quoted(max(texts, key=len))}, and the budget leaves {byte_size(self.memory)}. "
                "Raise --memory, or set `documents: line`."
            )
        with self._freed:
            self._freed.wait_for(lambda: self._in_use + needed <= self.memory)
            self._in_use += needed
        try:
            self._encode(texts, counts)
        finally:
            if needed > self.memory // 8:
                release_memory()
            with self._freed:
                self._in_use -= needed
                self._freed.notify_all()

    def _encode(self, texts: list[str], counts: Counter[str]) -> None:
        def explain(reason: str) -> TokTrainError:
            longest = max(texts, key=len)
            return TokTrainError(
                f"`tokenizers` cannot split the document of {len(longest):,} characters that "
                f"starts with {quoted(longest)}: {reason}. Remove it, or use a preset "
                "pre_tokenizer."
            )

        with library_errors(explain):
            encodings = self._tokenizer.encode_batch(texts, add_special_tokens=False)
        for encoding in encodings:
            words, ids = encoding.tokens, encoding.ids
            if any(ids):
                words = [word for word, added in zip(words, ids, strict=True) if not added]
            counts.update(words)
