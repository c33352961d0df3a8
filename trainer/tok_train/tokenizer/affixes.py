"""Word affixes: the markers that tell where in a word a token stands."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Self

from tok_train.runtime.json_files import Json
from tok_train.tokenizer.pipeline import FUSE, replace_step

# A token's form is a sum of flags: CONTINUES if it does not start its word, ENDS if it ends it.
CONTINUES, ENDS = 1, 2

_replacing = partial(replace_step, kind="Regex")


@dataclass(frozen=True)
class Affixes:
    """`continuing_subword_prefix` and `end_of_word_suffix`. Each may be empty.

    >>> affixes = Affixes("##", "</w>")
    >>> affixes.spell("low")
    ['l', '##o', '##w</w>']
    >>> affixes.joined("##o", "##w</w>"), affixes.parse("##ow</w>") == ("ow", CONTINUES + ENDS)
    ('##ow</w>', True)
    """

    prefix: str = ""
    suffix: str = ""

    @classmethod
    def of_model(cls, model: Json) -> Self:
        """From the `model` of a tokenizer.json."""
        return cls(
            model.get("continuing_subword_prefix") or "", model.get("end_of_word_suffix") or ""
        )

    def __bool__(self) -> bool:
        return bool(self.prefix or self.suffix)

    @property
    def forms(self) -> list[int]:
        """The forms that these affixes tell apart. The unmarked one, 0, comes first."""
        marked = CONTINUES * bool(self.prefix) + ENDS * bool(self.suffix)
        return [form for form in range(4) if form & marked == form]

    @property
    def are_ambiguous(self) -> bool:
        """Whether one token could be read in two ways, as `##_` can with `##` and `_`."""
        ends = (self.prefix[start:] for start in range(len(self.prefix)))
        return any(len(self.suffix) == 1 or self.suffix.startswith(end) for end in ends)

    def marked(self, text: str, form: int) -> str:
        return self.prefix * bool(form & CONTINUES) + text + self.suffix * bool(form & ENDS)

    def in_every_form(self, symbols: Iterable[str]) -> list[str]:
        symbols = list(symbols)
        return [self.marked(symbol, form) for form in self.forms for symbol in symbols]

    def parse(self, token: str) -> tuple[str, int]:
        """A token's text without its markers, and its form. A marker alone is plain text."""
        unended = token.removesuffix(self.suffix) or token
        text = unended.removeprefix(self.prefix) or unended
        return text, CONTINUES * (text != unended) + ENDS * (unended != token)

    def readings(self, token: str) -> Iterator[tuple[str, str, str]]:
        """Each (prefix, text, suffix) that the token may be: its text may look like a marker."""
        for start in dict.fromkeys([self.prefix * token.startswith(self.prefix), ""]):
            for end in dict.fromkeys([self.suffix * token.endswith(self.suffix), ""]):
                if text := token[len(start) : len(token) - len(end)]:
                    yield start, text, end

    def spell(self, word: str) -> list[str]:
        """The alphabet symbols that a word starts from."""
        return [
            self.marked(symbol, CONTINUES * (place > 1) + ENDS * (place == len(word)))
            for place, symbol in enumerate(word, 1)
        ]

    def joined(self, left: str, right: str) -> str:
        """The token that a merge spells."""
        return left + right[len(self.prefix) :]

    def suffix_to_spaces(self) -> list[Json]:
        """Decoder steps that turn each suffix into a space, after the tokens have been joined."""
        suffix = re.escape(self.suffix)
        return [_replacing(rf"{suffix}\z", ""), _replacing(suffix, " ")]

    def decoder_steps(self, restores_spaces: bool) -> list[Json]:
        """Steps that remove the markers. With `restores_spaces`, words get a space between them."""
        prefix, suffix = re.escape(self.prefix), re.escape(self.suffix)
        at_start = rf"\A{prefix}(?!(?:{suffix})?\z)"
        steps = [_replacing(at_start, "")] * bool(prefix)
        if not restores_spaces:
            return steps + [_replacing(rf"(?<=[\s\S]){suffix}\z", "")] * bool(suffix)
        # The usual decoders would misread text that holds a one-character or repeating marker.
        if len(self.suffix) > 1 and self.suffix[0] not in self.suffix[1:]:
            return [*steps, {"type": "BPEDecoder", "suffix": self.suffix}]
        if suffix:
            return [
                *steps,
                _replacing(rf"(?<=[\s\S]){suffix}\z", " "),
                FUSE,
                _replacing(r" \z", ""),
            ]
        if len(self.prefix) > 1:
            return [{"type": "WordPiece", "prefix": self.prefix, "cleanup": False}]
        return [_replacing(rf"\A(?!{prefix}[\s\S])", " "), *steps, FUSE, _replacing(r"\A ", "")]
