"""How many tokens a corpus takes with each prefix of the merge list, without encoding it again.

BPE always applies the available merge of lowest rank. So encoding with the first k merges is the
full encoding, stopped when it first needs a rank of k or more. No merge crosses the border of a
final token, so the steps inside one are those of encoding that token alone. It is enough to replay
each token of the vocabulary once, and to weigh its steps by its count.

Undoing the merge list backwards would be shorter, but it is wrong where several merges spell one
token or a merge is listed before its parts, as in files converted from tiktoken or SentencePiece.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from tok_train.encoding.encoder import Encoder
from tok_train.encoding.word_model import spell
from tok_train.evaluation.comparison import Measurement
from tok_train.runtime.arrays import Int64s
from tok_train.tokenizer.finished import FinishedTokenizer

ROUND_SIZES = [1000 << power for power in range(15)]
_DRAWN_POINTS = 200


class NoCurve(Exception):
    """There is no exact curve. The message ends the sentence "It has no curve, because ..."."""


@dataclass(frozen=True)
class SizeCurve:
    """Entry k of each array is for the tokenizer cut to its first k merges."""

    # Without fillers, and without the tokens that only later merges spell.
    vocab_sizes: Int64s
    # By corpus.
    tokens: dict[str, Int64s]

    def merges_within(self, vocab_size: int) -> int | None:
        """The most merges that `vocab_size` ids hold, if the curve spans that size."""
        if not self.vocab_sizes[0] <= vocab_size <= self.vocab_sizes[-1]:
            return None
        return int(np.searchsorted(self.vocab_sizes, vocab_size, side="right")) - 1

    def marked_merges(self) -> list[int]:
        """The numbers of merges to report: one for each round size, and the whole merge list."""
        marked = [*map(self.merges_within, ROUND_SIZES), len(self.vocab_sizes) - 1]
        return list(dict.fromkeys(merges for merges in marked if merges is not None))

    def thinned(self, vocab_size: int | None) -> "SizeCurve":
        """Enough entries to draw it: those at `vocab_size`, at the marks, and evenly between."""
        spread = np.geomspace(self.vocab_sizes[0], self.vocab_sizes[-1], _DRAWN_POINTS).round()
        last_within = np.searchsorted(self.vocab_sizes, spread, side="right") - 1
        at_size = np.flatnonzero(self.vocab_sizes == vocab_size)
        kept = sorted({*last_within, *at_size, *self.marked_merges()})
        tokens = {corpus: counts[kept] for corpus, counts in self.tokens.items()}
        return SizeCurve(self.vocab_sizes[kept], tokens)


def size_curve(measurement: Measurement) -> SizeCurve:
    """Raises NoCurve if the curve would not be exact."""
    tokenizer = measurement.tokenizer
    _require_exact_curve(tokenizer)
    # A step joins two parts of a token. For each: the token's id, and how many merges it needs.
    ids, inside = _steps(tokenizer, np.flatnonzero(measurement.total_counts()).tolist())
    # Under `ignore_merges` a whole word is one token as soon as the vocabulary has it.
    known_from = np.zeros(tokenizer.id_limit, np.int64)
    learned = [id_ for id_, kind in tokenizer.kinds.items() if kind == "learned"]
    known_from[learned] = [
        tokenizer.first_merge.get(tokenizer.tokens[id_], -1) + 1 for id_ in learned
    ]
    whole = np.minimum(inside, known_from[ids])

    points = len(tokenizer.merges) + 1
    tokens = {}
    for corpus, usage in measurement.usage_by_corpus.items():
        # Entry k: the tokens that merge k saves. The last entry is for steps that no merge makes.
        saved = np.zeros(points + 1, np.int64)
        np.add.at(saved, inside, (usage.counts - usage.whole_words)[ids])
        np.add.at(saved, whole, usage.whole_words[ids])
        if saved[points]:
            raise NoCurve("some of its tokens do not come from its merges alone")
        tokens[corpus] = usage.tokens + saved.sum() - saved.cumsum()[:points]

    counted = [
        id_ for id_, kind in tokenizer.kinds.items() if kind not in ("filler", "unreachable")
    ]
    return SizeCurve(np.bincount(known_from[counted], minlength=points).cumsum(), tokens)


def _require_exact_curve(tokenizer: FinishedTokenizer) -> None:
    if tokenizer.algorithm != "BPE":
        raise NoCurve(f"it is a {tokenizer.algorithm} tokenizer, with no merge list")
    if not tokenizer.merges:
        raise NoCurve("it has no merges")
    if len(set(tokenizer.merges)) < len(tokenizer.merges):
        raise NoCurve("its merge list holds a pair twice")
    if len(tokenizer.ids) > len(tokenizer.tokens):
        raise NoCurve("two of its tokens share an id")
    if tokenizer.ignore_merges and tokenizer.has_affixes:
        raise NoCurve("it has both ignore_merges and word affixes")


def _steps(tokenizer: FinishedTokenizer, used: list[int]) -> tuple[Int64s, Int64s]:
    """Each step's token id and merges needed; more than the list holds if no merge makes it."""
    merged = [id_ for id_ in used if _may_be_merged(tokenizer, tokenizer.tokens[id_])]
    origins = [(id_, part) for id_ in merged for part in _origins(tokenizer, tokenizer.tokens[id_])]
    owners = np.array([id_ for id_, _ in origins], np.int64)
    parts = [part for _, part in origins]
    spelled = spell(tokenizer, [p[0] for p in parts], [p[1] for p in parts], [p[2] for p in parts])
    lengths = np.diff(spelled.ends, prepend=0)
    starts = spelled.ends - lengths
    is_possible = np.minimum.reduceat(spelled.symbols, starts) >= 0
    needed = Encoder(tokenizer.merge_ids).merges_needed(spelled).astype(np.int64)
    if not tokenizer.ignore_merges:
        is_possible &= np.add.reduceat(needed == 0, starts) == 1
    ways = np.bincount(owners[is_possible], minlength=tokenizer.id_limit)
    if ambiguous := [id_ for id_ in merged if ways[id_] != 1]:
        raise NoCurve(f"its token {ambiguous[0]} can arise in more than one way")
    is_step = np.repeat(is_possible, lengths)
    is_step[starts] = False
    needed[needed == 0] = len(tokenizer.merges) + 1
    return np.repeat(owners, lengths)[is_step], needed[is_step]


def _may_be_merged(tokenizer: FinishedTokenizer, token: str) -> bool:
    """False for an added token, which is matched before merging, unless it has `single_word`."""
    added = tokenizer.added.get(token)
    return token in tokenizer.first_merge and (added is None or added["single_word"])


def _origins(tokenizer: FinishedTokenizer, token: str) -> Iterator[tuple[str, bool, bool]]:
    """The parts of a word that may merge into `token`, as `spell` takes them.

    There are several only with affixes, and none if the token can also arise without a merge.
    """
    if token in tokenizer.added or token == tokenizer.unknown or token in tokenizer.fallback_tokens:
        return
    if not tokenizer.has_affixes:
        yield token, True, True
        return
    for prefix, text, suffix in tokenizer.affixes.readings(token):
        yield text, not prefix, bool(suffix)
