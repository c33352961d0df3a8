"""Where a long document is cut. The rule looks only at the text near each multiple of a MiB.

So threads can read parts of one file, and a document gets the same cuts in any format. A place is
"safe" if no preset pre-tokenizer has a word that spans it.

The cut goes to the first safe place in the 64 KiB after the multiple, trying these kinds in order:

1. before a space that follows an ASCII letter or digit;
2. before a space that follows any other character that is neither white space nor a control;
3. after a line feed between two such characters, the second not `/`.

If there is none, there is no cut, except that every 16th multiple is cut at the next character
boundary. Offsets count UTF-8 bytes after CRLF has become LF, with one exception: in a file with no
CRLF in its first MiB, later CRs are counted.
"""

import re
from collections.abc import Callable
from typing import NamedTuple

PIECE_BYTES = 1 << 20
# How far past a multiple a safe place is looked for. Less than PIECE_BYTES.
REACH = 1 << 16
# Every 16th multiple gets a cut even if no place is safe, which bounds the size of a piece.
FORCED_EVERY = 16
# The bytes on either side of a place that decide whether it is safe.
MARGIN = 4
# The bytes that a piece keeps of its neighbours. Less than PIECE_BYTES - REACH.
CONTEXT_BYTES = 1024

# Unicode's white space and ASCII's controls in UTF-8, by length: a lookbehind has one width.
_BLANKS = (
    rb"[\x00-\x20]",
    rb"\xc2[\x85\xa0]",
    rb"(?:\xe1\x9a\x80|\xe2\x80[\x80-\x8a\xa8\xa9\xaf]|\xe2\x81\x9f|\xe3\x80\x80)",
)


def _after_no_blank(separator: bytes) -> bytes:
    # The separator leads because `re` skips quickly to a literal.
    return separator + b"".join(b"(?<!%b%b)" % (blank, separator) for blank in _BLANKS)


# Best first: a pattern that matches one byte, and the cut's distance from that byte's start.
_SAFE_PLACES = (
    (re.compile(rb" (?<=[A-Za-z0-9] )"), 0),
    (re.compile(_after_no_blank(b" ")), 0),
    (re.compile(_after_no_blank(b"\n") + b"(?!/|%b)(?=.)" % b"|".join(_BLANKS)), 1),
)

# look(start, stop): those bytes of a text, or fewer at its end.
Look = Callable[[int, int], bytes]


class Context(NamedTuple):
    """A document's text just before and after one of its pieces. It may end inside a character."""

    before: bytes = b""
    after: bytes = b""


def context(look: Look, origin: int, start: int, stop: int, end: int | None) -> Context:
    """For the piece from `start` to `stop` of the document from `origin` to `end`."""
    last = stop + CONTEXT_BYTES if end is None else min(stop + CONTEXT_BYTES, end)
    before = look(max(start - CONTEXT_BYTES, origin), start) if start > origin else b""
    return Context(before, look(stop, last) if last > stop else b"")


def find_cut(look: Look, origin: int, multiple: int, end: int | None) -> int | None:
    """The cut for one multiple of the document that starts at `origin`, if there is one.

    `end` is where the document ends, or None if that is still far ahead.
    """
    mark = origin + multiple * PIECE_BYTES
    base, stop = mark - MARGIN, mark + REACH + MARGIN
    near = look(base, stop if end is None else min(stop, end))
    for pattern, distance in _SAFE_PLACES:
        match = pattern.search(near, MARGIN - distance)
        if match and match.start() + distance < MARGIN + REACH:
            return base + match.start() + distance
    if multiple % FORCED_EVERY:
        return None
    cut = MARGIN + (near[MARGIN - 1 : MARGIN + 1] == b"\r\n")
    while cut < min(len(near), MARGIN + 3) and is_inside_character(near[cut]):
        cut += 1
    return base + cut if cut < len(near) else None


def cuts(look: Look, origin: int, end: int) -> list[int]:
    """Every cut in the document from `origin` to `end`.

    Here the first MiB ends inside a word, so the cut moves on to the next space:

    >>> text = b"." * (PIECE_BYTES - 2) + b"mill wheel"
    >>> [text[cut:] for cut in cuts(lambda start, stop: text[start:stop], 0, len(text))]
    [b' wheel']
    """
    multiples = range(1, (end - origin - 1) // PIECE_BYTES + 1)
    found = (find_cut(look, origin, multiple, end) for multiple in multiples)
    return [cut for cut in found if cut is not None]


def is_inside_character(byte: int) -> bool:
    return byte & 0xC0 == 0x80
