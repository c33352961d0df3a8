"""What the checks of a tokenizer found."""

from dataclasses import dataclass, field

from tok_train.runtime.errors import TokTrainError
from tok_train.runtime.json_files import Json
from tok_train.runtime.results import CommandResult
from tok_train.runtime.text import counted, printable

WRONG_RESULT = "nothing was written, as the result would be wrong"


@dataclass
class Findings(CommandResult):
    errors: list[str] = field(default_factory=list)
    # The checks that were made; and those that could not be, each with the reason.
    checked: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    # The warnings that went to stderr while the corpus was read.
    _printed: list[str] = field(default_factory=list, repr=False)

    @property
    def ok(self) -> bool:
        """Whether there is no error. There may be warnings."""
        return not self.errors

    def to_dict(self) -> Json:
        return {"ok": self.ok} | super().to_dict()

    def summary(self) -> str:
        counts = f"{counted(len(self.errors), 'error')}, {counted(len(self.warnings), 'warning')}"
        checks = [
            *(f"skipped: {one}" for one in self.skipped),
            f"checked: {', '.join(self.checked)}",
        ]
        return "\n".join(filter(None, [self.quiet_summary(), *map(printable, checks), counts]))

    def quiet_summary(self) -> str:
        lines = [f"error: {message}" for message in self.errors]
        lines += [f"warning: {one}" for one in self.warnings if one not in self._printed]
        return "\n".join(map(printable, lines))

    def raise_errors(self, heading: str) -> None:
        if self.errors:
            raise TokTrainError("\n  ".join([f"{heading}:", *self.errors]))
