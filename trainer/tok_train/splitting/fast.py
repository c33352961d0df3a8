"""The compiled path: runs a pipeline as a chain of kernels, or says why it cannot.

It counts words over 100 times as fast as reference.py, which takes whatever is unsupported here.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from tok_train.runtime.arrays import Int64s
from tok_train.runtime.json_files import Json
from tok_train.splitting.pieces import (
    ADDED,
    ADDED_NORMALIZED,
    FLAG_BITS,
    FLAGS,
    MARKED,
    Pieces,
    Scratch,
    Stage,
)
from tok_train.splitting.rewriting import Rewriter
from tok_train.splitting.steps import keeps_first_character, normalizer_stages, pre_tokenizer_stages
from tok_train.splitting.token_cutter import TokenCutter
from tok_train.splitting.unsupported import Unsupported
from tok_train.tokenizer.pipeline import Pipeline, bare_tokenizer, normalized


class FastSplitter:
    """Splits documents into exactly the words of `tokenizers`, in the order of the text.

    Raises Unsupported for a pipeline, or a batch, that it cannot split exactly. Threads may share
    it, each with its own Scratch.

    >>> steps = Pipeline([{"type": "Lowercase"}], [{"type": "BertPreTokenizer"}], [])
    >>> FastSplitter(steps).split(Pieces.of(["Hello, World"]), Scratch()).words()
    [b'hello', b',', b'world']
    """

    def __init__(self, pipeline: Pipeline) -> None:
        _check_order(pipeline)
        normalizing = [stage for step in pipeline.normalizers for stage in normalizer_stages(step)]
        # The entries of the added tokens, by the flags that their pieces get, and then by text.
        self.added_tokens = _tokens_by_text(pipeline)
        self._stages = [
            *self._cutter(ADDED),
            *normalizing,
            *self._cutter(ADDED_NORMALIZED),
            *(stage for step in pipeline.pre_tokenizers for stage in pre_tokenizer_stages(step)),
        ]

    def _cutter(self, flags: int) -> list[Stage]:
        return [TokenCutter(self.added_tokens[flags], flags)] if self.added_tokens[flags] else []

    def split(self, pieces: Pieces, scratch: Scratch) -> Pieces:
        """Split `pieces`, one for each document. The result is valid until `scratch` is reused."""
        return _through(self._stages, pieces, scratch)

    def split_documents(self, pieces: Pieces, scratch: Scratch) -> tuple[Pieces, Int64s]:
        """As `split`, and for each document the index in the marks at which its words end."""
        # Mark each document's end with an empty added token. No real added token is empty.
        separators = pieces.marks | ADDED
        marks = np.stack([pieces.marks, separators], axis=1).ravel()
        words = self.split(Pieces(pieces.text, marks), scratch)
        tokens = np.flatnonzero(words.marks & FLAGS == ADDED)
        starts = np.where(tokens > 0, words.marks[tokens - 1] >> FLAG_BITS, 0)
        return words, tokens[words.marks[tokens] >> FLAG_BITS == starts] + 1

    def parts(self, pieces: Pieces, scratch: Scratch) -> Iterator[Pieces]:
        """As `split`, but text that grows much comes in several parts, to bound the memory.

        Each part overwrites the one before.
        """
        return _in_parts(self._stages, pieces, scratch)


def _through(stages: list[Stage], pieces: Pieces, scratch: Scratch) -> Pieces:
    for stage in stages:
        pieces = stage(pieces, scratch)
    return pieces


def _in_parts(stages: list[Stage], pieces: Pieces, scratch: Scratch) -> Iterator[Pieces]:
    for done, stage in enumerate(stages, 1):
        if isinstance(stage, Rewriter):
            for part in stage.parts(pieces, scratch, partial(_cut_is_harmless, stages[done:])):
                yield from _in_parts(stages[done:], part, scratch)
            return
        pieces = stage(pieces, scratch)
    yield pieces


def _cut_is_harmless(stages: list[Stage], before: str, after: str) -> bool:
    """Whether the two texts give the same words apart as they do joined."""
    whole, halves = Pieces.of([before + after]), Pieces.of([before, after])
    halves.marks[1] |= MARKED
    return _through(stages, whole, Scratch()).words() == _through(stages, halves, Scratch()).words()


def _tokens_by_text(pipeline: Pipeline) -> dict[int, dict[bytes, Json]]:
    steps = bare_tokenizer(**pipeline.parts())
    tokens: dict[int, dict[bytes, Json]] = {ADDED: {}, ADDED_NORMALIZED: {}}
    for token in pipeline.added_tokens:
        text = normalized(steps, token["content"]) if token["normalized"] else token["content"]
        if not text:
            raise Unsupported("an added token that the normalizer makes empty")
        tokens[ADDED_NORMALIZED if token["normalized"] else ADDED][text.encode()] = token
    return tokens


def _check_order(pipeline: Pipeline) -> None:
    steps = pipeline.pre_tokenizers
    # `prepend_scheme: first` applies to a piece that comes from the document's first character. We
    # cannot tell which piece that is if normalizing deletes the character, or spreads it out.
    first_is_known = all(map(keeps_first_character, pipeline.normalizers)) and not (
        pipeline.normalizers and any(token["normalized"] for token in pipeline.added_tokens)
    )
    for index, step in enumerate(steps):
        if index and steps[index - 1]["type"] == "ByteLevel":
            raise Unsupported(f"a {step['type']} step after ByteLevel")
        if step.get("prepend_scheme") == "first" and (index or not first_is_known):
            raise Unsupported(
                "Metaspace with `prepend_scheme: first` after a step that can cut or remove the "
                "start of the text"
            )


@dataclass(frozen=True)
class SplittingPath:
    # The step, or the part of a regex, that the kernels cannot run. None if there is none.
    reason: str | None = None
    # True if the kernels run the pipeline, and leave only some unusual batches to `tokenizers`.
    only_some_text: bool = False

    @property
    def compiled(self) -> bool:
        return self.reason is None

    @property
    def message(self) -> str:
        """The path and its cost, for a note to the user."""
        if self.compiled:
            return "the compiled kernels split the text."
        return (
            f"the compiled kernels do not support {self.reason}, so `tokenizers` splits "
            f"{'the text around it' if self.only_some_text else 'the text'}. "
            "The result is the same, but it counts about 1 MB a second on each core, which is "
            "about 100 times slower."
        )


def splitting_path(pipeline: Pipeline) -> SplittingPath:
    """Which path splits text for `pipeline`, and why. This reads no text.

    >>> splitting_path(Pipeline([], [{"type": "WhitespaceSplit"}], [])).compiled
    True
    >>> splitting_path(Pipeline([{"type": "ByteLevel"}], [], [])).reason
    'the ByteLevel normalizer'
    """
    try:
        FastSplitter(pipeline)
    except Unsupported as reason:
        return SplittingPath(str(reason))
    return SplittingPath()
