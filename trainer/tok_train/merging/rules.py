"""Which pairs may merge."""

from collections.abc import Callable, Collection
from dataclasses import dataclass

# With word affixes, these bytes stand before a word's first symbol and after its last. UTF-8 has
# neither, so they make those symbols differ from all others without counting as text.
WORD_START, WORD_END = b"\xfd", b"\xfe"


def without_edges(token: bytes) -> bytes:
    return token.removeprefix(WORD_START).removesuffix(WORD_END)


@dataclass(frozen=True)
class Rules:
    """Tokens are bytes here: raw for the byte alphabet, UTF-8 for characters."""

    min_frequency: int = 1
    # In characters if `characters`, else in bytes.
    max_length: int | None = None
    characters: bool = False
    whole_characters: bool = False
    # A word is a run of bytes other than the space.
    max_words: int | None = None
    # Tokens that must not be learned, because a declared token has the same text.
    taken: Collection[bytes] = frozenset()
    # Returns False for a token that must not be learned. Each call has to leave the kernel.
    accepts: Callable[[bytes], bool] | None = None

    def length(self, token: bytes) -> int:
        text = without_edges(token)
        return len(text.decode()) if self.characters else len(text)


WHOLE = 0
CONTINUATION = -1
BROKEN = -2


def missing_bytes(token: bytes) -> int:
    """How many bytes a token lacks, 1 to 3, if it is the start of one UTF-8 character.

    Otherwise WHOLE for valid text, CONTINUATION for one byte from inside a character, or BROKEN.
    """
    token = without_edges(token)
    try:
        token.decode()
    except UnicodeDecodeError:
        continues = [0x80 <= byte < 0xC0 for byte in token]
        if continues == [True]:
            return CONTINUATION
        width = 1 + (token[0] >= 0xC0) + (token[0] >= 0xE0) + (token[0] >= 0xF0)
        return width - len(token) if len(token) < width and all(continues[1:]) else BROKEN
    return WHOLE


def count_words(token: bytes) -> int:
    return sum(1 for word in token.split(b" ") if word)
