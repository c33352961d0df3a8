"""The memory and the downloads that a run gives to the code that reads its corpus."""

from dataclasses import dataclass

from tok_train.runtime.budget import Allowance
from tok_train.runtime.reporting import Reporter
from tok_train.transport import Fetcher


@dataclass(frozen=True)
class ReadContext:
    """None of it changes the text that is read."""

    reporter: Reporter
    # For what a reader must hold whole, such as a large record or a compression's window.
    memory: Allowance
    fetcher: Fetcher

    @classmethod
    def of(
        cls,
        reporter: Reporter | None = None,
        memory: Allowance | None = None,
        download_memory: Allowance | None = None,
    ) -> "ReadContext":
        reporter = reporter or Reporter()
        return cls(reporter, memory or Allowance(), Fetcher(reporter, download_memory))
