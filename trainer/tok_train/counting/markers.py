"""The strings in a corpus that look like special tokens, such as `<|end|>`, `<s>` or `[MASK]`.

A token that the text never holds cuts no word. So a count file that lists all such strings can
show that its counts are still exact after a recipe has gained, lost or renamed special tokens.
They are listed by their hashes, since an e-mail address or a key may stand in such brackets too.
"""

import re
from dataclasses import dataclass, field
from hashlib import sha256

import numpy as np

from tok_train.counting.table.document_words import words_by_document
from tok_train.runtime.arrays import Bytes
from tok_train.splitting.pieces import DROPPED, Pieces

# Each kind is known by how it starts. Code and HTML have too many of the last two to list.
_KINDS = ("<|", "<", "[")
_MOST_OF_A_KIND = 5000
_LONGEST = 64
_MARKER = re.compile(rb"<[^<>\s]+>|\[[^\[\]\s]+\]")


@dataclass(frozen=True)
class Markers:
    """`Markers()` are those of an empty text. `Markers({})` stands for text that is not known."""

    # The hashes of all the markers of each kind, without the kinds that have too many.
    found: dict[str, list[str]] = field(default_factory=lambda: {kind: [] for kind in _KINDS})

    @classmethod
    def of(cls, markers: dict[str, list[str]]) -> "Markers":
        """From the markers themselves, by their kind."""
        return cls({kind: sorted(map(_hashed, some)) for kind, some in markers.items()})

    def joined(self, other: "Markers") -> "Markers":
        """The markers of both texts together."""
        shared = (kind for kind in self.found if kind in other.found)
        both = {kind: sorted({*self.found[kind], *other.found[kind]}) for kind in shared}
        return Markers({kind: some for kind, some in both.items() if len(some) <= _MOST_OF_A_KIND})

    def holds(self, token: str) -> bool | None:
        """Whether the text holds `token`, or None if that is not known."""
        listed = self.found.get(_kind(token))
        is_known = listed is not None and _is_marker(token.encode())
        return _hashed(token) in (listed or ()) if is_known else None

    def search(self, text: Bytes) -> "Markers":
        """The markers of another text, of the kinds that are still listed here.

        >>> found = Markers().search(np.frombuffer(b"a<|b|> <c d> x[[0]] <s><s>", np.uint8))
        >>> found == Markers.of({"<|": ["<|b|>"], "<": ["<s>"], "[": ["[0]"]})
        True
        """
        found: dict[str, list[str]] = {kind: [] for kind in self.found}
        for kind, listed in found.items():
            candidates = filter(_is_marker, _bracketed(text, kind.encode()))
            listed += (word for word in map(bytes.decode, candidates) if _kind(word) == kind)
        return Markers.of(found)


def _hashed(marker: str) -> str:
    return sha256(marker.encode()).hexdigest()[:12]


def _is_marker(word: bytes) -> bool:
    return len(word) <= _LONGEST and bool(_MARKER.fullmatch(word))


def _kind(marker: str) -> str:
    return "<|" if marker.startswith("<|") else marker[:1]


def _bracketed(text: Bytes, opening: bytes) -> list[bytes]:
    """The distinct short strings from `opening` to the next bracket, where that closes it."""
    closing = ord("]" if opening == b"[" else ">")
    brackets = np.flatnonzero((text == opening[0]) | (text == closing))
    starts, lasts = brackets[:-1], brackets[1:]
    is_wanted = (text[lasts] == closing) & (lasts - starts < _LONGEST)
    for offset, byte in enumerate(opening):
        is_wanted &= text[starts + offset] == byte
    pieces = Pieces.ending_at(text, np.column_stack((starts, lasts + 1))[is_wanted].ravel())
    pieces.marks[::2] |= DROPPED
    return [word for word, _ in words_by_document(pieces, np.array([len(pieces.marks)])).items()]
