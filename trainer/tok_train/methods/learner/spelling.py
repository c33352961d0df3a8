"""Translates between tokens as tokenizer.json names them, and as merging sees them."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from tok_train.counting.words import Words
from tok_train.merging.cells import GAP, Spelled, byte_values, code_points
from tok_train.merging.rules import WORD_END, WORD_START
from tok_train.runtime.arrays import Int32s
from tok_train.splitting.character_sets import CODE_POINTS
from tok_train.tokenizer.affixes import CONTINUES, ENDS, Affixes
from tok_train.tokenizer.byte_alphabet import from_stand_ins


class Spelling:
    """A symbol's code is its byte or code point, plus the alphabet's size times its form.

    >>> spelling = Spelling(byte_level=True, affixes=Affixes(suffix="</w>"))
    >>> spelling.codes(Words.of({b"ab": 1})).symbols.tolist() == [97, 98 + 256 * ENDS]
    True
    >>> spelling.text("Ġab</w>") == b" ab" + WORD_END
    True
    """

    def __init__(self, byte_level: bool, affixes: Affixes) -> None:
        self.affixes = affixes
        self._byte_level = byte_level
        self._size = 256 if byte_level else CODE_POINTS

    def bytes_of(self, text: str) -> bytes:
        """What a token without markers stands for: raw bytes, or UTF-8 for characters."""
        if not self._byte_level:
            return text.encode()
        # No word holds 0xFF, so a token that is not made of stand-ins can never be spelled.
        return from_stand_ins(text) or b"\xff" + text.encode()

    def text(self, token: str) -> bytes:
        """A token as merging sees it. The texts of a merge's two parts add up to its result's."""
        if not self.affixes:
            return self.bytes_of(token)
        text, form = self.affixes.parse(token)
        starts = bool(self.affixes.prefix) and not form & CONTINUES
        return WORD_START * starts + self.bytes_of(text) + WORD_END * bool(form & ENDS)

    def affix_test(self) -> Callable[[bytes], bool] | None:
        """Refuses tokens whose own text holds an affix, such as `</w>`: it would read as one."""
        if not self.affixes:
            return None
        prefix, suffix = (
            self.bytes_of(marker) if marker else b"\xff"
            for marker in (self.affixes.prefix, self.affixes.suffix)
        )
        return lambda token: not token.startswith(prefix) and suffix not in token

    def codes(self, words: Words) -> Spelled:
        spelled = byte_values(words) if self._byte_level else code_points(words)
        if not self.affixes:
            return spelled
        codes, ends = spelled.symbols.astype(np.int32), spelled.ends
        if self.affixes.prefix:
            codes += self._size * CONTINUES
            codes[ends - np.diff(ends, prepend=0)] -= self._size * CONTINUES
        if self.affixes.suffix:
            codes[ends - 1] += self._size * ENDS
        return spelled._replace(symbols=codes)

    def ids_by_code(self, tokens: Sequence[str]) -> Int32s:
        """The number of each code's token, or GAP."""
        ids = np.full(self._size * (self.affixes.forms[-1] + 1), GAP, np.int32)
        for number, token in enumerate(tokens):
            text, form = self.affixes.parse(token)
            if (
                len(text) == 1
                and len(symbol := self.bytes_of(text) if self._byte_level else text) == 1
            ):
                ids[ord(symbol) + self._size * form] = number
        return ids

    def character_alphabet(
        self,
        parts: Iterable[Spelled],
        initial: Iterable[str],
        inherited: Iterable[str],
        allowed: NDArray[np.bool_],
        limit: int | None,
    ) -> list[str]:
        """The symbols for some words: unmarked ones first, and each form by code point.

        Args:
            parts: The words, as `codes` gives them.
            initial: Characters that are kept whatever the words and the limit, in every form.
            inherited: Characters of a base. They stay too, and do not count against the limit.
            allowed: By code point, the other characters that may be kept.
            limit: The most characters. The commonest stay, and ties go to the lower code point.
        """
        totals = np.zeros((self.affixes.forms[-1] + 1, CODE_POINTS), np.int64)
        for part in parts:
            counts = np.repeat(part.counts, np.diff(part.ends, prepend=0))
            np.add.at(totals.reshape(-1), part.symbols, counts)
        always, known = set(map(ord, initial)), set(map(ord, inherited))
        seen = np.flatnonzero(totals.any(axis=0) & allowed)
        by_count = seen[np.argsort(-totals[:, seen].sum(axis=0), kind="stable")].tolist()
        others = [code for code in by_count if code not in always and code not in known]
        kept = sorted({*always, *known, *others[: limit and max(limit - len(always - known), 0)]})
        return [
            self.affixes.marked(chr(code), form)
            for form in self.affixes.forms
            for code in kept
            if not form or code in always or totals[form, code]
        ]
