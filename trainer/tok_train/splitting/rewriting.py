"""Writes a changed copy of the text: characters are mapped, and matches replaced.

The copy can be many times as long: NFKC turns the 3 bytes of U+FDFA into 33. So the kernel stops
when its buffer is full, and the copy is handed on in parts.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from tok_train.runtime.arrays import Bytes, Int64s, UInt32s
from tok_train.runtime.budget import Allowance
from tok_train.runtime.errors import TokTrainError
from tok_train.runtime.kernels.intrinsics import at, load64, put, store64
from tok_train.runtime.kernels.jit import helper, kernel
from tok_train.runtime.sizes import byte_size
from tok_train.runtime.text import quoted
from tok_train.splitting.character_maps import LENGTH_SHIFT, LOOK_UP, CharacterMap, character_map
from tok_train.splitting.pieces import (
    DROPPED,
    FLAG_BITS,
    FLAGS,
    HIGH_BITS,
    LAST,
    MARKED,
    MOST_BYTES,
    Pieces,
    Scratch,
    Stage,
    copy_bytes,
    decode,
)

# Whether later steps find the same words in two texts as in the two joined.
CutTest = Callable[[str, str], bool]

# A part may be this much longer than the batch.
_GROWTH = 4 << 20
# The bytes of memory that a byte of text takes in the later stages and the word table.
_MEMORY_PER_BYTE = 6
# Where a piece that outgrows the buffer may be cut, and how much text around that is tested.
_BEFORE_SPACE = re.compile(r"(?<=[^\s▁])[ ▁]")
_SEARCHED_BYTES = 1 << 16
_TESTED_CHARACTERS = 200
_MOST_TESTS = 20

# The kernel maps this many bytes between its checks for a full buffer.
_BYTES_BETWEEN_CHECKS = 32
# The fields of the kernel's cursor: where it reads, and how much it has written.
_SEGMENT, _POSITION, _SIZE, _COUNT = range(4)


class Rewriter:
    """A stage that changes the text. Dropped pieces stay as they are.

    >>> Rewriter(character_map("ß", "ss\\0"))(Pieces.of(["Straße"]), Scratch()).words()
    [b'Strasse']
    """

    def __init__(
        self, table: CharacterMap | None = None, find: Stage | None = None, content: str = ""
    ) -> None:
        """`find` cuts each piece into matches and gaps, flagged as by a regex.

        Each match is replaced by `content`, and all other characters as `table` says.
        """
        self._table = table or character_map("", "")
        self._find = find
        self._content = np.frombuffer(bytearray(content.encode()), np.uint8)

    def __call__(self, pieces: Pieces, scratch: Scratch) -> Pieces:
        (whole,) = self.parts(pieces, scratch, None)
        return whole

    def parts(self, pieces: Pieces, scratch: Scratch, may_cut: CutTest | None) -> Iterator[Pieces]:
        """The new text, in parts that each overwrite the one before. Without `may_cut`, in one.

        A part ends with a piece, or at a space that `may_cut` accepts. If there is no such place,
        the rest is held whole, if the memory budget allows.
        """
        segments = self._find(pieces, scratch).marks if self._find else pieces.marks
        margin = 8 * _BYTES_BETWEEN_CHECKS + self._table.longest + len(self._content)
        text = scratch.array(self, len(pieces.text) + _GROWTH + margin, np.uint8)
        marks = scratch.array(self, len(pieces.marks), np.uint32)

        def write(cursor: Int64s, new_text: Bytes, new_marks: UInt32s) -> bool:
            """Go on until `new_text` is full, and say whether all is done."""
            rule = (self._table, self._find is not None, self._content)
            room = len(new_text) - margin
            _rewrite(pieces.text, segments, *rule, cursor, new_text, room, new_marks)
            if is_continued and cursor[_COUNT]:
                new_marks[0] |= MARKED
            return bool(cursor[_SEGMENT] == len(segments))

        cursor, is_continued = np.zeros(4, np.int64), False
        while not write(cursor, text, marks):
            segment, _, size, count = cursor.tolist()
            if may_cut and count:
                cut, is_continued = int(marks[count - 1]) >> FLAG_BITS, False
            elif may_cut and (cut := _harmless_cut(text[:size], may_cut)):
                marks[0] = cut << FLAG_BITS | MARKED & (int(segments[segment]) | is_continued)
                count, is_continued = 1, True
            else:
                with _larger_buffer(write, cursor, text, marks, margin, scratch.memory) as text:
                    write(cursor, text, marks)
                    yield Pieces(text[: cursor[_SIZE]], marks[: cursor[_COUNT]])
                scratch.clear()  # Later stages have grown with the text.
                return
            yield Pieces(text[:cut], marks[:count])
            text[: size - cut] = text[cut:size]
            cursor[_SIZE], cursor[_COUNT] = size - cut, 0
        yield Pieces(text[: cursor[_SIZE]], marks[: cursor[_COUNT]])


def _harmless_cut(text: Bytes, may_cut: CutTest) -> int:
    """A place near the end of the text where cutting changes no word, or 0."""
    end = len(text) - 1
    while text[end] & 0xC0 == 0x80:  # The last character may be unfinished.
        end -= 1
    tail = text[:end][-_SEARCHED_BYTES:].tobytes().decode(errors="ignore")
    reach = _TESTED_CHARACTERS
    places = [space.start() for space in _BEFORE_SPACE.finditer(tail, reach, len(tail) - reach)]
    for place in reversed(places[-_MOST_TESTS:]):
        if may_cut(tail[place - reach : place], tail[place : place + reach]):
            return end - len(tail[place:].encode())
    return 0


@contextmanager
def _larger_buffer(
    write: Callable[[Int64s, Bytes, UInt32s], bool],
    cursor: Int64s,
    text: Bytes,
    marks: UInt32s,
    margin: int,
    memory: Allowance,
) -> Iterator[Bytes]:
    """A copy of `text` with room for the rest of the output, whose size a trial run measures."""
    needed, is_done = int(cursor[_SIZE]), False
    trial, trial_text, trial_marks = cursor.copy(), np.empty_like(text), np.empty_like(marks)
    sample = quoted(text[:250].tobytes().decode(errors="ignore"))
    while not is_done:
        trial[_SIZE] = 0
        is_done = write(trial, trial_text, trial_marks)
        needed += int(trial[_SIZE])
        if needed > MOST_BYTES:
            raise TokTrainError(
                f"normalizing makes the text that starts with {sample} longer than "
                f"{byte_size(MOST_BYTES)}, with no place to cut it. Remove that document."
            )
    del trial_text
    purpose = f"for the text that starts with {sample}, which normalizing makes much longer"
    with memory.holding(_MEMORY_PER_BYTE * needed, purpose):
        larger = np.empty(needed + margin + 1, np.uint8)
        larger[: cursor[_SIZE]] = text[: cursor[_SIZE]]
        yield larger


@helper
def _map_characters(
    text: Bytes, position: int, end: int, table: CharacterMap, new_text: Bytes, size: int, room: int
) -> tuple[int, int]:
    """Append text[position:end], mapped, until `size` reaches `room`. Returns (position, size)."""
    while position < end and size < room:
        # Copying ASCII eight bytes at a time makes NFC's map 2.7 times as fast.
        if table.keeps_ascii and position + 8 <= end and not load64(text, position) & HIGH_BITS:
            store64(new_text, size, load64(text, position))
            position, size = position + 8, size + 8
            continue
        stop = min(end, position + _BYTES_BETWEEN_CHECKS)
        while position < stop:
            entry = at(table.by_byte, at(text, position))
            if entry == LOOK_UP:
                break
            store64(new_text, size, np.uint64(entry))
            position, size = position + 1, size + (entry >> LENGTH_SHIFT)
        if position == stop:
            continue
        code, width = decode(text, position)
        source = at(table.by_code, code)
        if not source:
            size = copy_bytes(text, position, position + width, new_text, size)
        while at(table.replacements, source):
            put(new_text, size, at(table.replacements, source))
            size, source = size + 1, source + 1
        position += width
    return position, size


@kernel
def _rewrite(
    text: Bytes,
    segments: UInt32s,
    table: CharacterMap,
    has_matches: bool,
    content: Bytes,
    cursor: Int64s,
    new_text: Bytes,
    room: int,
    new_marks: UInt32s,
) -> None:
    """Go on from `cursor` until the text is done or `room` is filled, and update the cursor.

    If `has_matches`, the segments are matches and gaps, and a piece ends at each LAST one.
    Otherwise they are the pieces.
    """
    segment, position = at(cursor, _SEGMENT), at(cursor, _POSITION)
    size, count = at(cursor, _SIZE), at(cursor, _COUNT)
    while segment < len(segments) and size < room:
        mark = at(segments, segment)
        end = mark >> FLAG_BITS
        if mark & DROPPED:
            if size + end - position > room:
                break
            position, size = end, copy_bytes(text, position, end, new_text, size)
        elif has_matches and not mark & MARKED:
            position, size = end, copy_bytes(content, 0, len(content), new_text, size)
        else:
            position, size = _map_characters(text, position, end, table, new_text, size, room)
            if position < end:
                break
        if not has_matches or mark & (LAST | DROPPED):
            put(new_marks, count, size << FLAG_BITS | mark & FLAGS)
            count += 1
        segment += 1
    put(cursor, _SEGMENT, segment)
    put(cursor, _POSITION, position)
    put(cursor, _SIZE, size)
    put(cursor, _COUNT, count)
