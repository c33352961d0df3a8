"""What counts as damage, and what `on_error` does about it."""

from collections.abc import Callable

from tok_train.corpus.batch import Batch, Chunk
from tok_train.runtime.errors import TokTrainError

# For one JSON record or one row of a table, which must be held whole to be parsed.
MOST_RECORD_BYTES = 128 << 20
MOST_NESTING = 200

_ENCODING_FIX = "If the file has another encoding, name it, as in `encoding: cp1252`"


class Damage(Exception):
    """The rest of a file cannot be read. The message says why; the file's name is added later."""

    def __init__(self, what: str, fix: str = "Restore the file") -> None:
        super().__init__(what)
        self.fix = fix


def too_large() -> str:
    return f"the record is larger than the limit of {MOST_RECORD_BYTES >> 20} MiB"


class DamageLog:
    """Applies `on_error`: stops at damage, or counts it and keeps the first for the warning.

    `place` turns a position, such as an offset or a row's number, into its file and line.
    `encoding` is that of the file, or empty if the source has no encoding to set.
    """

    def __init__(self, on_error: str, place: Callable[[int], str], encoding: str = "") -> None:
        self._on_error, self._place = on_error, place
        self.encoding = encoding
        self.skipped = self.replaced = 0
        self.first: str | None = None

    def bad_record(self, at: int, what: str, fix: str = "Fix it", records: int = 1) -> None:
        """Stop at, or skip, a record that is too damaged for `on_error: replace`."""
        self._note(at, what, f"{fix}, or set `on_error: skip` on the source to continue without it")
        self.skipped += records

    def bad_character(self, at: int, what: str, fix: str = "Fix it") -> bool:
        """Stop at, or count, a bad character. True if its text is to be kept, with U+FFFD."""
        self._note(at, what, f"{fix}, or set `on_error: skip` or `on_error: replace` on the source")
        self.replaced += self._on_error == "replace"
        self.skipped += self._on_error == "skip"
        return self._on_error == "replace"

    def _note(self, at: int, what: str, advice: str) -> None:
        if self._on_error == "stop":
            raise TokTrainError(f"{self._place(at)}: {what}. {advice}.")
        # Only the first damage is reported, so later places need not be worked out.
        self.first = self.first or f"{self._place(at)}: {what}"

    def as_utf8(self, text: bytes, at: int, is_offset: bool = False) -> bytes | None:
        """The text if it is valid. Else stop at it, or count it: None, unless it is repaired.

        With `is_offset`, `at` counts bytes, so the bad byte's own place can be named.
        """
        try:
            text.decode()
        except UnicodeDecodeError as error:
            what = f"invalid UTF-8 (byte 0x{text[error.start]:02x})"
            if self.encoding not in ("", "utf-8"):
                what = f"invalid {self.encoding.upper()}"
            fix = _ENCODING_FIX if self.encoding else "Fix it"
            is_kept = self.bad_character(at + error.start * is_offset, what, fix)
            return text.decode(errors="replace").encode() if is_kept else None
        return text

    def move_to(self, batch: Batch) -> Batch:
        """Move the counts to `batch`, and count from zero again."""
        batch.noted.skipped, batch.noted.replaced = self.skipped, self.replaced
        batch.damage = self.first if self.skipped or self.replaced else None
        self.skipped = self.replaced = 0
        return batch


def loss(on_error: str, place: str, what: str, fix: str = "Fix it", records: int = 1) -> Chunk:
    """Stop, or return a chunk that holds no text and counts what was lost."""
    log = DamageLog(on_error, lambda _: place)
    log.bad_record(0, what, fix, records)
    return log.move_to(Batch()).as_chunk()
