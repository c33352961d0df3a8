"""What the checks of a tokenizer found."""

from dataclasses import dataclass, field

from tok_train.runtime.text import counted, printable


@dataclass
class Findings:
    errors: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    # Checks that were made, and those that could not be, with the reason.
    checked: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)

    def report(self) -> str:
        lines = [
            *(f"error: {message}" for message in self.errors),
            *(f"warning: {message}" for message in self.warnings),
            *(f"skipped: {message}" for message in self.skipped),
            f"checked: {', '.join(self.checked)}",
            f"{counted(len(self.errors), 'error')}, {counted(len(self.warnings), 'warning')}",
        ]
        return "\n".join(map(printable, lines))
