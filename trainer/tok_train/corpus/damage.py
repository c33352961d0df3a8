"""What counts as damage, and what `on_error` does about it."""

from dataclasses import dataclass

from tok_train.corpus.documents import Documents, Part
from tok_train.runtime.errors import TokTrainError

# For one JSON record or one row of a table, which must be held whole to be parsed.
MOST_RECORD_BYTES = 128 << 20
MOST_NESTING = 200

ENCODING_MEND = "If the file has another encoding, name it, as in `encoding: cp1252`"


class Damage(Exception):
    """The rest of a file cannot be read. The message says why, and the catcher says where."""

    def __init__(self, what: str, mend: str = "Restore the file") -> None:
        super().__init__(what)
        self.mend = mend


def too_large() -> str:
    return f"the record is larger than the limit of {MOST_RECORD_BYTES >> 20} MiB"


@dataclass
class Tally:
    """Stops at damage, or counts it and keeps the first for the warning."""

    on_error: str
    skipped: int = 0
    replaced: int = 0
    first: str | None = None

    @property
    def wants_place(self) -> bool:
        """Only the first damage is told, so later places need not be worked out."""
        return self.first is None

    def lose(self, place: str, what: str, mend: str = "Mend it", records: int = 1) -> None:
        """Something that no replacement could mend."""
        if self.on_error == "stop":
            raise TokTrainError(
                f"{place}: {what}. {mend}, or set `on_error: skip` on the source to go on "
                "without it."
            )
        self.first = self.first or f"{place}: {what}"
        self.skipped += records

    def spoil(self, place: str, what: str, mend: str = "Mend it") -> bool:
        """Text with a bad character. True if it is to be kept, with U+FFFD in that place."""
        if self.on_error == "stop":
            raise TokTrainError(
                f"{place}: {what}. {mend}, or set `on_error: skip` or `on_error: replace` on "
                "the source."
            )
        self.first = self.first or f"{place}: {what}"
        self.replaced += self.on_error == "replace"
        self.skipped += self.on_error == "skip"
        return self.on_error == "replace"

    def settle(self, documents: Documents) -> Documents:
        """Move the counts to `documents`, and count from zero again."""
        documents.skipped, documents.replaced = self.skipped, self.replaced
        documents.damage = self.first if self.skipped or self.replaced else None
        self.skipped = self.replaced = 0
        return documents


def loss(on_error: str, place: str, what: str, mend: str = "Mend it", records: int = 1) -> Part:
    """Stop, or return a part that holds no text and counts what was lost."""
    tally = Tally(on_error)
    tally.lose(place, what, mend, records)
    return tally.settle(Documents()).whole()


def undecodable(error: UnicodeDecodeError, encoding: str) -> str:
    if encoding != "utf-8":
        return f"invalid {encoding.upper()}"
    return f"invalid UTF-8 (byte 0x{error.object[error.start]:02x})"


def reason(error: BaseException) -> str:
    """Another library's error, fit for the middle of a sentence."""
    text = getattr(error, "strerror", None) or str(error)
    return text.strip().partition("\n")[0].rstrip(". ") or type(error).__name__
