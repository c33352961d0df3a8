"""The command line that is being run, for a page to name. It is None for a call from Python."""

from contextvars import ContextVar

command_line: ContextVar[str | None] = ContextVar("command_line", default=None)
