"""Picks the ranking whose best pair merges next. tests/helpers/naive_parity.py has the rules.

It runs inside the merge loop: picking from Python took about 0.1 ms for each merge, which is many
times what a late merge takes.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tok_train.merging.segments import Segment, segment_at, segment_count
from tok_train.runtime.arrays import Int64s
from tok_train.runtime.kernels.intrinsics import at, put
from tok_train.runtime.kernels.jit import helper

# A row of `Picker.tally`, for one ranking: the merges that it got, how many of the window's picks
# it has, how often the window made it wait, and 1 once it has run out of pairs.
MERGES, IN_WINDOW, HELD_BACK, IS_EXHAUSTED = range(4)
FIELDS = 4


class Picker(NamedTuple):
    # Each of the first `languages` groups of words has a ranking, with the group's number.
    languages: int
    # If not 0, one more ranking counts the first `pooled` groups together.
    pooled: int
    # A language is judged by the group `first_judged + language`: its dev text, or its own words.
    first_judged: int
    # For each language: the weighted symbols of that group, and its ratio. With a dev set, there
    # are no ratios.
    symbols: Int64s
    ratios: NDArray[np.float64]
    # With a target other than 0, a language is picked only while it is above the target.
    target: float
    reference: int
    # A language is passed over while it has more than `share` of the latest `window` picks.
    window: int
    share: float
    # The number of picks so far, and then the latest of them, in a ring.
    picks: Int64s
    tally: Int64s

    @property
    def rankings(self) -> int:
        return self.languages + bool(self.pooled)

    def column(self, field: int) -> Int64s:
        """A view of one field of `tally`, by ranking."""
        return self.tally[field::FIELDS]


def new_picker(
    *,
    pooled: int = 0,
    first_judged: int = 0,
    symbols: Sequence[int] = (),
    ratios: Sequence[float] = (),
    target: float = 0,
    reference: int = 0,
    window: int = 0,
    alpha: float = 1,
    merges: int = 0,
) -> Picker:
    """`merges` is the most that will be made. For plain training, give only `pooled`."""
    languages = len(symbols)
    return Picker(
        languages,
        pooled,
        first_judged,
        np.array(symbols, np.int64),
        np.array(ratios, np.float64),
        float(target),
        reference,
        window,
        alpha / max(languages, 1),
        np.zeros(1 + min(window, merges + languages), np.int64),
        np.zeros((languages + 1) * FIELDS, np.int64),
    )


@helper
def add_to_tally(picker: Picker, ranking: int, field: int, amount: int) -> None:
    place = ranking * FIELDS + field
    put(picker.tally, place, at(picker.tally, place) + amount)


@helper
def _tokens(picker: Picker, segments: Segment, starts: Int64s, language: int) -> int:
    """The weighted number of tokens, with the merges so far, of the text that judges a language."""
    tokens = at(picker.symbols, language)
    for number in range(segment_count(starts)):
        tokens -= at(segment_at(segments, starts, number).saved, picker.first_judged + language)
    return tokens


@helper
def _worst_off(picker: Picker, segments: Segment, starts: Int64s) -> tuple[int, int]:
    """Of the languages that have pairs left: the worst off, and the worst off within its share.

    Each is -1 if there is none. Of two that are equally well off, the earlier is taken.
    """
    worst = within_share = -1
    lowest = lowest_within_share = np.inf
    for language in range(picker.languages):
        if at(picker.tally, language * FIELDS + IS_EXHAUSTED):
            continue
        tokens = _tokens(picker, segments, starts, language)
        standing = float(-tokens)
        if len(picker.ratios):
            standing = at(picker.symbols, language) / max(tokens, 1) / picker.ratios[language]
        if worst < 0 or standing < lowest:
            worst, lowest = language, standing
        share = at(picker.tally, language * FIELDS + IN_WINDOW) / max(picker.window, 1)
        if share <= picker.share and (within_share < 0 or standing < lowest_within_share):
            within_share, lowest_within_share = language, standing
    return worst, within_share


@helper
def _enter_in_window(picker: Picker, language: int) -> None:
    picks = at(picker.picks, 0)
    place = 1 + picks % picker.window
    if picks >= picker.window:
        add_to_tally(picker, at(picker.picks, place), IN_WINDOW, -1)
    add_to_tally(picker, language, IN_WINDOW, 1)
    put(picker.picks, place, language)
    put(picker.picks, 0, picks + 1)


@helper
def pick_ranking(picker: Picker, segments: Segment, starts: Int64s) -> int:
    """The ranking that gets the next merge, or -1 if none has a pair left."""
    language, within_share = _worst_off(picker, segments, starts)
    if language >= 0 and picker.target:
        reference = max(_tokens(picker, segments, starts, picker.reference), 1)
        if _tokens(picker, segments, starts, language) / reference > picker.target:
            return language
    elif language >= 0:
        if within_share >= 0 and within_share != language:
            add_to_tally(picker, language, HELD_BACK, 1)
            language = within_share
        if picker.window:
            _enter_in_window(picker, language)
        return language
    is_exhausted = at(picker.tally, picker.languages * FIELDS + IS_EXHAUSTED)
    return picker.languages if picker.pooled and not is_exhausted else -1
