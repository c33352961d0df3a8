"""The text that `eval` and `sweep` measure on: how much each corpus counts, and who has seen it."""

import math
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from fractions import Fraction
from hashlib import sha256
from itertools import chain, repeat
from pathlib import Path

from tok_train.api.corpora import Corpora, OpenSource
from tok_train.counting.mixing import mixed_by_size
from tok_train.recipe.source import HOLDOUT_KEYS, Source
from tok_train.runtime.errors import TokTrainError
from tok_train.runtime.json_files import Json
from tok_train.runtime.reporting import Reporter
from tok_train.runtime.text import some_of
from tok_train.tokenizer.folder import TokenizerFolder
from tok_train.transport import local_path

# Of each source, this many files are looked for in a manifest.
_FILES_CHECKED = 3


def mixing_groups(corpora: Corpora) -> list[tuple[list[OpenSource], float]]:
    """The recipe's sources, and the others. Each group is mixed by itself, at its temperature."""
    sources, count = corpora.sources, corpora.from_recipe
    return [(sources[:count], corpora.temperature), (sources[count:], 1)]


def corpus_weights(corpora: Corpora) -> dict[str, float]:
    """How many times each corpus counts, if mixed as in training. It must have been read."""
    weighted: dict[OpenSource, float] = {}
    for group, temperature in mixing_groups(corpora):
        given, sizes = [one.weighted for one in group], list(map(_size_in_training, group))
        mixture = [one.size for one in mixed_by_size(given, sizes, temperature)]
        scale = sum(one.size for one in group) / (sum(mixture) or Fraction(1))
        weighted |= {one: float(size * scale) for one, size in zip(group, mixture, strict=True)}
    return {
        name: sum(weighted[one] for one in corpus.sources) / sum(one.size for one in corpus.sources)
        for name, corpus in corpora.items()
    }


def _size_in_training(source: OpenSource) -> int:
    """About the bytes that training reads of a source, if only its held-out text was read."""
    if holdout := source.given.keys.holdout:
        return math.ceil(source.size / holdout * (1 - holdout) * (source.given.keys.sample or 1))
    return source.size


def note_what_was_trained_on(
    folder: TokenizerFolder, corpora: Corpora, parallel: Iterable[Path], reporter: Reporter
) -> None:
    """Tell if the manifest lists measured files among its sources, or as parity's dev set."""
    with suppress(TokTrainError):  # A tokenizer can be measured whatever its manifest holds.
        if not (manifest := folder.manifest):
            return
        # Each source of its training, or of the counts that it was trained on, and its keys.
        recorded: Iterator[Json] = chain(manifest.recipe.get("corpus", ()), repeat({}))
        trained = [
            (one, one.get("keys", keys))
            for row, keys in zip(manifest.sources, recorded, strict=False)
            for one in row.get("counted_from", [row])
        ]
        measured = [(path, Source(), False) for path in parallel] + [
            (Path(file.location), source.text.keys, number < corpora.from_recipe)
            for number, source in enumerate(corpora.sources)
            for file in source.text.files[:_FILES_CHECKED]
            if not file.url and file.size
        ]
        seen = [
            path.name
            for path, now, is_in_recipe in measured
            if any(_is_input(path, one) for one in manifest.inputs)
            or any(
                (is_in_recipe and now.label == one.get("source")) or _is_source(path, one, keys)
                for one, keys in trained
                if not _holds_out(keys, now)
            )
        ]
        if seen:
            reporter.note(
                f"training has seen {some_of(dict.fromkeys(seen), 3)}, which flatters the "
                "figures. Measure on other text, such as that of a recipe's `holdout`."
            )


def _holds_out(trained: Json, measured: Source) -> bool:
    """Whether a source with the keys `trained` kept back all the text that `measured` reads."""
    then, now = dict(Source()) | trained, dict(measured)
    is_alike = all(then[key] == now[key] for key in HOLDOUT_KEYS)
    return is_alike and (then["holdout"] or 0) >= (measured.holdout or 1)


def _is_input(path: Path, listed: Mapping[str, str]) -> bool:
    is_named = listed.get("file") == path.name
    return is_named and listed.get("sha256") == sha256(path.read_bytes()).hexdigest()


def _is_source(path: Path, listed: Json, keys: Json) -> bool:
    """A manifest has a source's path as it was written, without the folder that it started in."""
    path = Path(os.path.abspath(path))  # noqa: PTH100 (it must drop each `..`)
    holdout = keys.get("holdout") or 0
    size = path.stat().st_size * (1 - holdout)
    is_as_large = math.isclose(size, listed.get("bytes", 0), rel_tol=holdout / 2)
    for label in filter(None, str(listed.get("source", "")).split(", ")):
        patterns = [os.path.abspath(local_path(label))]  # noqa: PTH100
        end = "/".join(part for part in Path(label).parts if part != "..")
        if "/" in end or (end and is_as_large):
            patterns.append(end)
        if any(one.match(pattern) for one in (path, *path.parents) for pattern in patterns):
            return True
    return False
