"""What a run lends to the code that reads its corpus."""

from dataclasses import dataclass, field

from tok_train.runtime.budget import Allowance
from tok_train.runtime.reporting import Reporter


@dataclass(frozen=True)
class ReadContext:
    """All threads of a run share one. None of it changes the text that is read."""

    reporter: Reporter = field(default_factory=Reporter)
    # For what a reader must hold whole, such as a large record or a compression's window.
    memory: Allowance = field(default_factory=Allowance)
