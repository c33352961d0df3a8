"""The memory and the downloads that a run gives to the code that reads its corpus."""

from dataclasses import dataclass

from tok_train.runtime.budget import Allowance
from tok_train.runtime.reporting import Reporter
from tok_train.transport.read_ahead import Downloads, ReadAhead


@dataclass(frozen=True)
class ReadContext:
    """None of it changes the text that is read."""

    # For what a reader must hold whole, such as a large record or a compression's window.
    memory: Allowance
    ahead: ReadAhead

    @classmethod
    def of(
        cls,
        reporter: Reporter | None = None,
        memory: Allowance | None = None,
        download_memory: Allowance | None = None,
    ) -> "ReadContext":
        downloads = Downloads(reporter or Reporter(), download_memory)
        return cls(memory or Allowance(), ReadAhead(downloads))

    @property
    def reporter(self) -> Reporter:
        return self.ahead.downloads.reporter

    def for_unit(self) -> "ReadContext":
        """Units share the memory and the connections, but each has its own reading position."""
        return ReadContext(self.memory, ReadAhead(self.ahead.downloads))
