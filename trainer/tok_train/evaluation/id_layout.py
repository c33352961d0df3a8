"""A tokenizer's ids as ranges of one kind, for the page to draw as a strip."""

from collections import defaultdict
from dataclasses import dataclass
from typing import get_args

from tok_train.tokenizer.finished import Kind
from tok_train.tokenizer.folder import TokenizerFolder

# As in report.html.
_STRIP_WIDTH = 1000


@dataclass(frozen=True)
class Band:
    """All the ids of one kind, and their SVG path."""

    kind: Kind
    ranges: list[range]
    path: str


def id_ranges(folder: TokenizerFolder) -> list[tuple[Kind, range]]:
    """The ranges of consecutive ids that have the same kind."""
    ranges: list[tuple[Kind, range]] = []
    for id_, kind in folder.tokenizer.kinds.items():
        if folder.tokenizer.tokens[id_] in folder.reserved:
            kind = "reserved"
        extends = ranges and ranges[-1][0] == kind and ranges[-1][1].stop == id_
        ranges.append((kind, range(ranges.pop()[1].start if extends else id_, id_ + 1)))
    return ranges


def layout_bands(folder: TokenizerFolder) -> list[Band]:
    """A strip from id 0 to the last. Short ranges are widened, or one id would not show."""
    ranges = id_ranges(folder)
    floor = min(7.0, 0.3 * _STRIP_WIDTH / len(ranges))
    per_id = (_STRIP_WIDTH - floor * len(ranges)) / folder.tokenizer.id_limit
    members: dict[Kind, list[range]] = defaultdict(list)
    paths: dict[Kind, list[str]] = defaultdict(list)
    for index, (kind, ids) in enumerate(ranges):
        start, width = floor * index + per_id * ids.start, floor + per_id * len(ids)
        members[kind].append(ids)
        paths[kind].append(f"M{start:.2f} 0h{width:.2f}v1H{start:.2f}z")
    return [
        Band(kind, members[kind], "".join(paths[kind])) for kind in get_args(Kind) if kind in paths
    ]
