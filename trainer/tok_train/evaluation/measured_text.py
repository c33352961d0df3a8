"""The text that `eval` and `sweep` measure on: how much each corpus counts, and who has seen it."""

import math
import os
import pickle
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from fractions import Fraction
from hashlib import sha256
from itertools import chain, repeat
from pathlib import Path
from typing import IO

from tok_train.corpus.batch import Batch, ReadStats, TextSource
from tok_train.counting.mixing import WeightedSource, check_shares, mixed, tempered
from tok_train.evaluation.corpora import Corpora
from tok_train.evaluation.mixture import FEWEST_DOCUMENTS
from tok_train.recipe.source import HOLDOUT_KEYS, Source
from tok_train.runtime.errors import TokTrainError
from tok_train.runtime.json_files import Json
from tok_train.runtime.reporting import Reporter
from tok_train.runtime.text import counted, some_of
from tok_train.tokenizer.folder import TokenizerFolder

# Of each source, this many files are looked for in a manifest.
_FILES_CHECKED = 3


@dataclass
class MeasuredCorpus:
    """The sources of one name, by their numbers among all the sources."""

    name: str
    sources: dict[int, TextSource]
    # The bytes of each, once it has been read.
    sizes: dict[int, int] = field(default_factory=dict)
    # After `keep`: the file, and where each batch starts in it.
    _kept: tuple[IO[bytes], list[int]] | None = None

    def read(self, label: str, reporter: Reporter) -> Iterator[Batch]:
        if self._kept:
            file, starts = self._kept
            for start in starts:
                file.seek(start)
                yield pickle.load(file)
            return
        for number, source in self.sources.items():
            self.sizes[number] = documents = 0
            for batch in source.read(label, reporter):
                self.sizes[number] += len(batch.text)
                documents += len(batch.ends) - len(batch.continuations)
                yield batch
            if source.keys.is_held_out and documents < FEWEST_DOCUMENTS:
                message = (
                    f"`holdout: {source.keys.holdout}` keeps {counted(documents, 'document')} of "
                    f"{source.label}, too few to measure{' well' * bool(documents)}. Give that "
                    "source a larger `holdout`, or for text files `documents: line` or "
                    "`paragraph`, and train again."
                )
                if not documents:
                    raise TokTrainError(message)
                reporter.warn(message)
        if not any(self.sizes.values()):
            raise TokTrainError(f"the corpus {label} holds no text. Check its path and field.")

    def keep(self, file: IO[bytes], reporter: Reporter) -> None:
        """Append the text to `file`, and read it from there from now on."""
        starts = []
        for batch in self.read(self.name, reporter):
            starts.append(file.tell())
            pickle.dump(batch, file)
        self._kept = file, starts


class MeasuredText(dict[str, MeasuredCorpus]):
    """The corpora by name. `parallel` has the files of `--parallel`."""

    def __init__(self, corpora: Corpora, parallel: Mapping[str, Path] | None = None) -> None:
        for name, numbers in corpora.members.items():
            self[name] = MeasuredCorpus(name, {n: corpora.sources[n] for n in numbers})
        self.opened, self._parallel = corpora, list((parallel or {}).values())
        # The sources of the recipe, and the others. Each group is mixed by itself.
        self._groups = range(corpora.from_recipe), range(corpora.from_recipe, len(corpora.given))
        for group in self._groups:
            check_shares([corpora.given[number] for number in group])

    def weights(self) -> dict[str, float]:
        """How many times each corpus counts, if mixed as in training. It must have been read."""
        sizes = {number: size for one in self.values() for number, size in one.sizes.items()}
        weighted = dict.fromkeys(sizes, 0.0)
        for group, temperature in zip(self._groups, (self.opened.temperature, 1), strict=True):
            sources = [self._in_training(n, n - group.start, sizes[n]) for n in group]
            mixture = [one.size for one in tempered(mixed(sources, sources), temperature)]
            scale = sum(sizes[number] for number in group) / (sum(mixture) or Fraction(1))
            weighted |= {n: float(size * scale) for n, size in zip(group, mixture, strict=True)}
        return {
            name: sum(map(weighted.__getitem__, one.sizes)) / sum(one.sizes.values())
            for name, one in self.items()
        }

    def _in_training(self, number: int, entry: int, size: int) -> WeightedSource:
        """A source of which `size` bytes were read, with about the bytes that training reads."""
        given = self.opened.given[number].scaled(self.opened.sources[number].scale)
        if holdout := given.keys.holdout:
            size = math.ceil(size / holdout * (1 - holdout) * (given.keys.sample or 1))
        return replace(WeightedSource.declared(given, entry), stats=ReadStats(bytes=size))

    def note_what_was_trained_on(self, folder: TokenizerFolder, reporter: Reporter) -> None:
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
            measured = [(path, Source(), False) for path in self._parallel] + [
                (Path(file.location), source.keys, number < self.opened.from_recipe)
                for number, source in enumerate(self.opened.sources)
                for file in source.files[:_FILES_CHECKED]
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
        patterns = [os.path.abspath(os.path.expanduser(label))]  # noqa: PTH100, PTH111
        end = "/".join(part for part in Path(label).parts if part != "..")
        if "/" in end or (end and is_as_large):
            patterns.append(end)
        if any(one.match(pattern) for one in (path, *path.parents) for pattern in patterns):
            return True
    return False
