"""FASTA: each record's sequence is a document, without its header or line wraps."""

import re
from collections.abc import Iterator
from functools import partial

import numpy as np

from tok_train.corpus.batch import Batch, Chunk
from tok_train.corpus.containers.streams import Stream
from tok_train.corpus.damage import Damage, DamageLog
from tok_train.corpus.long_documents import Context
from tok_train.corpus.parsing.content import Content
from tok_train.corpus.parsing.walking import LINE, walk, walk_pieces
from tok_train.corpus.parsing.windows import Place, open_window
from tok_train.runtime.arrays import Bytes

_LF = ord("\n")
_BLANKS = b" \t\r\n"
# A `>` inside a line is the header of a file that was appended to one without a last line end.
_NO_SEQUENCE = re.compile(rb"[^!-=?-~]")


def read(content: Content) -> Iterator[Chunk]:
    log = DamageLog(content.source.on_error, lambda number: f"{content.name}, line {number}")
    with open_window(content.through(Stream(_unwrapped(content.stream, log)))) as window:
        long = partial(walk_pieces, window, LINE, _piece)
        yield from walk(window, LINE, _whole, long)
        yield log.move_to(Batch()).as_chunk()


def _unwrapped(stream: Stream, log: DamageLog) -> Iterator[bytes]:
    """Each sequence as one line, in blocks, so that a chromosome is never held whole."""
    number, starts_line = 0, True
    in_record = has_sequence = is_left_out = False
    for block in stream.blocks_keeping_crlf():
        found = []
        for line in block.splitlines(keepends=True):
            if starts_line:
                number += 1
                is_left_out = line.startswith((b">", b";"))
                if line.startswith(b">"):
                    found.append(b"\n" if has_sequence else b"")
                    in_record, has_sequence = True, False
            starts_line = line.endswith((b"\n", b"\r"))
            if is_left_out or not (letters := line.translate(None, _BLANKS)):
                continue
            if not in_record:
                raise Damage(f"line {number} comes before any `>` header", "Save it as FASTA")
            if not letters.isalpha() and (odd := _NO_SEQUENCE.search(letters)):
                log.bad_record(number, f"a sequence cannot hold {odd[0].decode('latin-1')!a}")
                is_left_out = True
            else:
                found.append(letters)
                has_sequence = True
        yield b"".join(found)
    yield b"\n" if has_sequence else b""


def _whole(lines: Bytes, place: Place) -> Batch:
    line_ends = np.flatnonzero(lines == _LF)
    return Batch(lines[lines != _LF], line_ends - np.arange(len(line_ends))).cut()


def _piece(context: Context, data: Bytes, place: Place) -> Batch:
    return Batch.of_piece(data[data != _LF], Context(context.before, context.after.rstrip()))
