"""Words as `tokenizers` itself cuts them: slow, and the definition of right."""

from collections import Counter
from collections.abc import Iterable

from tok_train.errors import TokTrainError
from tok_train.recipe.components import bare_tokenizer
from tok_train.recipe.pipeline import Pipeline
from tok_train.reporting import quoted
from tok_train.stand_ins import from_stand_ins

# An encoding takes some hundred bytes a word.
_CHARACTERS_AT_ONCE = 50_000


class ReferenceSplitter:
    def __init__(self, pipeline: Pipeline) -> None:
        # A Unigram model that knows nothing returns each word whole, as an unknown token.
        # `encode_batch` then gives the words without holding the GIL.
        self._tokenizer = bare_tokenizer(
            **pipeline.parts(),
            added_tokens=[token | {"id": n} for n, token in enumerate(pipeline.added_tokens, 1)],
            model={"type": "Unigram", "unk_id": 0, "vocab": [["\0\U0010ffff\0", 0.0]]},
        )
        self._byte_level = pipeline.byte_level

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
        spell = from_stand_ins if self._byte_level else str.encode
        return {spell(word) or b"": count for word, count in counts.items()}

    def _count(self, texts: list[str], counts: Counter[str]) -> None:
        try:
            encodings = self._tokenizer.encode_batch(texts, add_special_tokens=False)
        except (KeyboardInterrupt, SystemExit):
            raise
        except BaseException as error:  # A panic in Rust is no Exception.
            longest = max(texts, key=len)
            raise TokTrainError(
                f"`tokenizers` cannot split the document of {len(longest):,} characters that "
                f"starts with {quoted(longest)}: {error}. Remove it, or use a preset pre_tokenizer."
            ) from None
        for encoding in encodings:
            words, ids = encoding.tokens, encoding.ids
            if any(ids):
                words = [word for word, added in zip(words, ids, strict=True) if not added]
            counts.update(words)
