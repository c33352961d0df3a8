"""The memory that a reader needs beyond a batch, claimed from the run's budget."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from tok_train.runtime.budget import holding_memory
from tok_train.runtime.sizes import byte_size

# So much is part of what each thread is allowed anyway.
_FREE_BYTES = 16 << 20


class MemoryClaim(ExitStack[bool | None]):
    """Grows with what a reader needs, and is given back at the end of the `with` block."""

    size = _FREE_BYTES

    def raise_to(self, size: int, purpose: str) -> None:
        """`purpose` ends the sentence "the memory budget is too small ..."."""
        if size > self.size:
            self.close()
            self.enter_context(holding_memory(size, purpose))
            self.size = size


def claim_record(claim: MemoryClaim, size: int, name: str) -> None:
    """A record is held as stored, as parsed, and as the text of a batch, with copies between."""
    claim.raise_to(5 * size, f"to read {name}, which has a record of {byte_size(size)} or more")


class MeteredFile:
    """A file for pyarrow, which reads a page or a record batch whole: claims memory for each."""

    def __init__(self, file: Any, claim: MemoryClaim, purpose: str) -> None:
        # The memory that a read of so many bytes takes, once they are unpacked and copied.
        self.memory_for: Callable[[int], int] = lambda size: 3 * size
        self._file = file
        self._claim = claim
        self._purpose = purpose

    def read(self, size: int) -> bytes:
        self._claim.raise_to(self.memory_for(size), self._purpose)
        return bytes(self._file.read(size))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._file, name)
