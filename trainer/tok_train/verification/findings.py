"""What the checks of a tokenizer found."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from tok_train.runtime.errors import Key, TokTrainError
from tok_train.runtime.json_files import Json
from tok_train.runtime.results import CommandResult
from tok_train.runtime.text import counted, printable

# For a fault that nothing allows now, but that releases before 0.3 wrote.
OF_EARLIER_RELEASES = "earlier releases"


class Fault(NamedTuple):
    message: str
    # Names the fault without its examples, to tell whether an edit's input had it too.
    key: str
    # The entry of `allow` that accepts it.
    allowance: str | None
    # How many tokens it touches, say. An edit that raises this adds a fault.
    size: int
    # Where a recipe causes it.
    at: Key


@dataclass
class Findings(CommandResult):
    errors: list[str] = field(default_factory=list)
    # The checks that were made; and those that could not be, each with the reason.
    checked: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    # The warnings that went to stderr while the corpus was read.
    _printed: list[str] = field(default_factory=list, repr=False)
    _faults: list[Fault] = field(default_factory=list, repr=False)

    def fail(
        self, message: str, key: str = "", allowance: str | None = None, size: int = 1, at: Key = ()
    ) -> None:
        self._faults.append(Fault(message, key or message, allowance, size, at))
        self.errors.append(message)

    def fail_each(self, messages: Iterable[str]) -> None:
        for message in messages:
            self.fail(message)

    @property
    def faults(self) -> list[Fault]:
        return [fault for fault in self._faults if fault.message in self.errors]

    def excuse(self, is_excused: Callable[[Fault], bool]) -> list[Fault]:
        """Take the faults that are excused out of `errors`, and return them."""
        excused = list(filter(is_excused, self.faults))
        self.errors = [one.message for one in self.faults if one not in excused]
        return excused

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
