"""What counts as damage, and what `on_error` does about it."""

from dataclasses import dataclass

from tok_train.corpus.batch import Batch, Chunk
from tok_train.runtime.budget import MemoryClaim
from tok_train.runtime.errors import TokTrainError
from tok_train.runtime.sizes import byte_size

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


def claim_record(claim: MemoryClaim, size: int, name: str) -> None:
    """Claim 5 times a record's size: it is held as stored, parsed and joined, with copies."""
    claim.raise_to(5 * size, f"to read {name}, which has a record of {byte_size(size)} or more")


@dataclass
class DamageLog:
    """Applies `on_error`: stops at damage, or counts it and keeps the first for the warning."""

    on_error: str
    skipped: int = 0
    replaced: int = 0
    first: str | None = None

    @property
    def wants_place(self) -> bool:
        """Only the first damage is reported, so later places need not be worked out."""
        return self.first is None

    def bad_record(self, place: str, what: str, fix: str = "Fix it", records: int = 1) -> None:
        """Stop at, or skip, a record that is too damaged for `on_error: replace`."""
        if self.on_error == "stop":
            raise TokTrainError(
                f"{place}: {what}. {fix}, or set `on_error: skip` on the source to "
                "continue without it."
            )
        self.first = self.first or f"{place}: {what}"
        self.skipped += records

    def bad_character(self, place: str, what: str, fix: str = "Fix it") -> bool:
        """Stop at, or count, a bad character. True if its text is to be kept, with U+FFFD."""
        if self.on_error == "stop":
            raise TokTrainError(
                f"{place}: {what}. {fix}, or set `on_error: skip` or `on_error: replace` on "
                "the source."
            )
        self.first = self.first or f"{place}: {what}"
        self.replaced += self.on_error == "replace"
        self.skipped += self.on_error == "skip"
        return self.on_error == "replace"

    def bad_bytes(self, place: str, error: UnicodeDecodeError, encoding: str) -> bytes | None:
        """Stop at, or count, text that failed to decode. Returns it with U+FFFD if it is kept.

        `encoding` is that of the file, or empty if the source has no encoding to set.
        """
        what = f"invalid UTF-8 (byte 0x{error.object[error.start]:02x})"
        if encoding not in ("", "utf-8"):
            what = f"invalid {encoding.upper()}"
        is_kept = self.bad_character(place, what, _ENCODING_FIX if encoding else "Fix it")
        return error.object.decode(errors="replace").encode() if is_kept else None

    def move_to(self, batch: Batch) -> Batch:
        """Move the counts to `batch`, and count from zero again."""
        batch.noted.skipped, batch.noted.replaced = self.skipped, self.replaced
        batch.damage = self.first if self.skipped or self.replaced else None
        self.skipped = self.replaced = 0
        return batch


def loss(on_error: str, place: str, what: str, fix: str = "Fix it", records: int = 1) -> Chunk:
    """Stop, or return a chunk that holds no text and counts what was lost."""
    log = DamageLog(on_error)
    log.bad_record(place, what, fix, records)
    return log.move_to(Batch()).as_chunk()
