"""Words with their counts, in three flat arrays."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tok_train.runtime.arrays import Bytes, Int64s
from tok_train.runtime.kernels.intrinsics import at
from tok_train.runtime.kernels.jit import kernel


class Words(NamedTuple):
    """Word `i` is `text[ends[i - 1] : ends[i]]`, and occurs `counts[i]` times."""

    text: Bytes
    ends: Int64s
    counts: Int64s

    @classmethod
    def of(cls, counts: Mapping[bytes, int]) -> "Words":
        return cls(
            np.frombuffer(bytearray().join(counts), np.uint8),
            np.cumsum(np.fromiter(map(len, counts), np.int64, len(counts))),
            np.fromiter(counts.values(), np.int64, len(counts)),
        )

    @classmethod
    def joined(cls, parts: Sequence["Words"]) -> "Words":
        """The words of one or more parts, one part after another."""
        starts = accumulate((len(part.text) for part in parts[:-1]), initial=0)
        return cls(
            np.concatenate([part.text for part in parts]),
            np.concatenate([part.ends + start for part, start in zip(parts, starts, strict=True)]),
            np.concatenate([part.counts for part in parts]),
        )

    @property
    def lengths(self) -> Int64s:
        return np.diff(self.ends, prepend=0)

    @property
    def nbytes(self) -> int:
        return self.text.nbytes + self.ends.nbytes + self.counts.nbytes

    def items(self) -> Iterator[tuple[bytes, int]]:
        data, start = self.text.tobytes(), 0
        for end, count in zip(self.ends.tolist(), self.counts.tolist(), strict=True):
            yield data[start:end], count
            start = end

    def where(self, kept: NDArray[np.bool_]) -> "Words":
        if kept.all():
            return self
        lengths = self.lengths
        return Words(self.text[np.repeat(kept, lengths)], lengths[kept].cumsum(), self.counts[kept])

    def slices(self, size: int) -> Iterator["Words"]:
        """Consecutive parts of about `size` bytes of text."""
        if 0 < len(self.text) <= size:
            yield self  # This saves copying the ends.
            return
        first = start = 0
        while first < len(self.ends):
            last = int(np.searchsorted(self.ends, self.ends[first] + size, side="right"))
            end = int(self.ends[last - 1])
            ends = self.ends[first:last] - start
            yield Words(self.text[start:end], ends, self.counts[first:last])
            first, start = last, end


@kernel
def weighted_length(ends: Int64s, counts: Int64s) -> int:
    """The sum of each word's length times its count. numpy would make two copies of `ends`."""
    total = start = 0
    for word in range(len(ends)):
        total, start = total + (at(ends, word) - start) * at(counts, word), at(ends, word)
    return total
