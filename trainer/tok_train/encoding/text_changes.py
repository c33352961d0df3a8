"""Which lines of a corpus two tokenizers cut differently, with examples."""

from dataclasses import dataclass, field

import numpy as np

from tok_train.corpus.batch import Batch, TextSource
from tok_train.encoding.text_encoder import Encoded, TextEncoder
from tok_train.runtime.arrays import Int32s, Int64s
from tok_train.runtime.errors import TokTrainError
from tok_train.runtime.kernels.intrinsics import at, put
from tok_train.runtime.kernels.jit import kernel
from tok_train.runtime.parallel import in_order
from tok_train.runtime.reporting import Reporter
from tok_train.tokenizer.finished import FinishedTokenizer

# How many example lines to keep of each kind: with fewer tokens, as many, and more.
_EXAMPLES = 2
# How many tokens an example shows before the first difference, and in all.
_TOKENS_BEFORE, _TOKENS_SHOWN = 2, 16


@dataclass(frozen=True)
class ExampleLine:
    old_count: int
    new_count: int
    # The tokens around the first difference.
    old: tuple[str, ...]
    new: tuple[str, ...]

    @property
    def direction(self) -> int:
        return int(np.sign(self.new_count - self.old_count))


@dataclass
class CorpusChange:
    lines: int = 0
    changed_lines: int = 0
    old_tokens: int = 0
    new_tokens: int = 0
    examples: list[ExampleLine] = field(default_factory=list)

    def add(self, later: "CorpusChange") -> None:
        self.lines += later.lines
        self.changed_lines += later.changed_lines
        self.old_tokens += later.old_tokens
        self.new_tokens += later.new_tokens
        for example in later.examples:
            similar = [each for each in self.examples if each.direction == example.direction]
            if len(similar) < _EXAMPLES and example not in similar:
                self.examples.append(example)


class LineComparer:
    """A line has changed if its tokens' texts have. Ids that only moved do not count."""

    def __init__(self, old: FinishedTokenizer, new: FinishedTokenizer, *names: str) -> None:
        """`names` are those of the two tokenizers, for messages."""
        self._old, self._new = TextEncoder(old, *names[:1]), TextEncoder(new, *names[1:])
        new_ids = matching_ids(old, new)
        self._new_ids = np.full(old.id_limit, -1, np.int32)
        self._new_ids[list(new_ids)] = list(new_ids.values())

    def compare(
        self, name: str, corpus: TextSource, reporter: Reporter, threads: int
    ) -> CorpusChange:
        """Read a corpus once, and encode each of its lines by itself."""
        total, batches = CorpusChange(), corpus.read(name, reporter)
        for change in in_order(lambda batch: self._compare(batch, name), batches, threads):
            total.add(change)
        if not total.lines:
            raise TokTrainError(f"the corpus {name} holds no text. Check its path and field.")
        total.examples.sort(key=lambda example: example.direction)
        return total

    def _compare(self, batch: Batch, corpus: str) -> CorpusChange:
        ends = np.union1d(batch.ends, np.flatnonzero(batch.text == ord("\n")) + 1)
        lines = Batch(batch.text, ends[ends > 0])
        old, new = self._old.encode(lines, corpus), self._new.encode(lines, corpus)
        shared = np.empty_like(lines.ends)
        _count_shared(self._new_ids[old.ids], old.ends, new.ids, new.ends, shared)
        old_counts, new_counts = np.diff(old.ends, prepend=0), np.diff(new.ends, prepend=0)
        is_changed = shared < np.maximum(old_counts, new_counts)
        examples = [
            ExampleLine(
                int(old_counts[line]),
                int(new_counts[line]),
                _excerpt(self._old.tokenizer, old, line, shared[line]),
                _excerpt(self._new.tokenizer, new, line, shared[line]),
            )
            for direction in (-1, 0, 1)
            for line in np.flatnonzero(
                is_changed & (np.sign(new_counts - old_counts) == direction)
            )[:_EXAMPLES]
        ]
        return CorpusChange(
            len(shared), int(is_changed.sum()), len(old.ids), len(new.ids), examples
        )


def matching_ids(old: FinishedTokenizer, new: FinishedTokenizer) -> dict[int, int]:
    """For each old id whose token the new tokenizer has too, its new id."""
    if old.byte_level == new.byte_level:
        return {id_: new.ids[token] for id_, token in old.tokens.items() if token in new.ids}
    # The two spell their tokens differently, so compare the bytes that the tokens stand for.
    old_ids, new_ids = (
        {side.bytes_of(token): id_ for id_, token in side.tokens.items()} for side in (old, new)
    )
    return {id_: new_ids[data] for data, id_ in old_ids.items() if data in new_ids}


def token_text(tokenizer: FinishedTokenizer, token: str) -> str:
    """A token's text, with invalid UTF-8 as \\xNN. Affixes stay, since they tell tokens apart."""
    if tokenizer.has_affixes:
        return token
    return tokenizer.bytes_of(token).decode(errors="backslashreplace")


def _excerpt(
    tokenizer: FinishedTokenizer, encoded: Encoded, line: int, shared: int
) -> tuple[str, ...]:
    ids = encoded.ids[encoded.ends[line - 1] if line else 0 : encoded.ends[line]]
    shown = ids[max(shared - _TOKENS_BEFORE, 0) :][:_TOKENS_SHOWN].tolist()
    return tuple(token_text(tokenizer, tokenizer.tokens[id_]) for id_ in shown)


@kernel
def _count_shared(
    ids: Int32s, ends: Int64s, other_ids: Int32s, other_ends: Int64s, shared: Int64s
) -> None:
    """For each line, how many ids at its start are the same on both sides."""
    end, other_end = 0, 0
    for line in range(len(ends)):
        start, end = end, at(ends, line)
        other_start, other_end = other_end, at(other_ends, line)
        count, most = 0, min(end - start, other_end - other_start)
        while count < most and at(ids, start + count) == at(other_ids, other_start + count):
            count += 1
        put(shared, line, count)
