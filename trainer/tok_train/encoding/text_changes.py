"""Which ids two tokenizers use differently, and which lines of a corpus they cut differently."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import compress
from operator import ne

import numpy as np

from tok_train.corpus.batch import Batch
from tok_train.encoding.text_encoder import Encoded, TextEncoder
from tok_train.runtime.arrays import Int32s, Int64s
from tok_train.runtime.errors import TokTrainError
from tok_train.runtime.kernels.intrinsics import at, put
from tok_train.runtime.kernels.jit import kernel
from tok_train.runtime.parallel import in_order
from tok_train.runtime.secrets import ADDRESS, KEY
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

    def __init__(
        self,
        old: FinishedTokenizer,
        new: FinishedTokenizer,
        names: Sequence[str] = ("the tokenizer",) * 2,
    ) -> None:
        """`names` are those of the two tokenizers, for messages."""
        self._old, self._new = old, new
        self._encoders = [
            TextEncoder(old, names[0], may_be_short=True),
            TextEncoder(new, names[1], may_be_short=True),
        ]
        is_respelled = map(ne, old.tokens.values(), map(new.tokens.get, old.tokens))
        # The old ids that the new tokenizer lacks, or spells in another way.
        self.respelled = list(compress(old.tokens, is_respelled))
        if old.byte_level == new.byte_level:
            found = {id_: new.ids.get(old.tokens[id_]) for id_ in self.respelled}
        else:  # The two spell their tokens differently, so compare the bytes that they stand for.
            old_ids, new_ids = (
                {side.bytes_of(token): id_ for id_, token in side.tokens.items()}
                for side in (old, new)
            )
            found = dict.fromkeys(old.tokens) | {old_ids[one]: new_ids.get(one) for one in old_ids}
        # For each old id whose token does not keep it: the new id, or None if the token is gone.
        self.moved = {old_id: new_id for old_id, new_id in found.items() if old_id != new_id}

    @cached_property
    def _new_ids(self) -> Int32s:
        """By old id. -1 for a token that is gone."""
        new_ids = np.arange(self._old.id_limit, dtype=np.int32)
        new_ids[list(self.moved)] = [-1 if id_ is None else id_ for id_ in self.moved.values()]
        return new_ids

    def compare(self, name: str, batches: Iterable[Batch], threads: int) -> CorpusChange:
        """Encode each line of the corpus `name` by itself."""
        total = CorpusChange()
        for change in in_order(partial(self._compare, name), batches, threads):
            total.add(change)
        if not total.lines:
            raise TokTrainError(f"the corpus {name} holds no text. Check its path and field.")
        total.examples.sort(key=lambda example: example.direction)
        return total

    def _compare(self, corpus: str, batch: Batch) -> CorpusChange:
        ends = np.sort(np.append(batch.ends, np.flatnonzero(batch.text == ord("\n")) + 1))
        lines = Batch(batch.text, ends[np.diff(ends, prepend=0) > 0])
        old, new = (encoder.encode(lines, corpus) for encoder in self._encoders)
        shared = np.empty_like(lines.ends)
        _count_shared(self._new_ids[old.ids], old.ends, new.ids, new.ends, shared)
        old_counts, new_counts = np.diff(old.ends, prepend=0), np.diff(new.ends, prepend=0)
        is_changed = shared < np.maximum(old_counts, new_counts)
        change = CorpusChange(len(shared), int(is_changed.sum()), len(old.ids), len(new.ids))
        for direction in (-1, 0, 1):
            is_of_kind = is_changed & (np.sign(new_counts - old_counts) == direction)
            for line in np.flatnonzero(is_of_kind)[:_EXAMPLES]:
                (text,) = lines.select(np.array([line])).texts()
                if KEY.search(text) or ADDRESS.search(text):  # Its tokens would spell the secret.
                    continue
                before = _excerpt(self._old, old, line, shared[line])
                after = _excerpt(self._new, new, line, shared[line])
                counts = int(old_counts[line]), int(new_counts[line])
                change.examples.append(ExampleLine(*counts, before, after))
        return change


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
