"""What the results of all commands have in common."""

import json
import os
from dataclasses import dataclass, field, fields, is_dataclass
from html import escape
from typing import Any

from tok_train.runtime.json_files import Json
from tok_train.runtime.text import as_html, printable

_FRAME_SIZE = 'width="100%" height="640"'


@dataclass(kw_only=True)
class CommandResult:
    warnings: list[str] = field(default_factory=list)
    # A whole page of charts, for a notebook to show in place of the tables.
    _page: str = field(default="", repr=False, compare=False)

    def summary(self) -> str:
        """What the command prints."""
        raise NotImplementedError

    def quiet_summary(self) -> str:
        """What it prints with --quiet: nothing, unless the text is what the user asked for."""
        return ""

    def __str__(self) -> str:
        return printable(self.summary(), keep="\n")

    def _repr_pretty_(self, printer: Any, is_cycle: bool) -> None:
        """What IPython shows."""
        printer.text(str(self))

    def _repr_html_(self) -> str:
        """What a notebook shows. The frame keeps a page's styles to itself."""
        if self._page:
            return f'<iframe sandbox {_FRAME_SIZE} srcdoc="{escape(self._page)}"></iframe>'
        return as_html(self.__str__)

    def to_dict(self) -> Json:
        """Plain JSON values: what `--json` prints."""
        return dict(json.loads(json.dumps(self, default=_plain)))


class Answer(CommandResult):
    """The result of a command that is run for what it prints."""

    def quiet_summary(self) -> str:
        return str(self)


def _plain(value: Any) -> Json | str:
    if not is_dataclass(value):
        return str(os.fspath(value))
    return {one.name: getattr(value, one.name) for one in fields(value) if one.name[0] != "_"}
