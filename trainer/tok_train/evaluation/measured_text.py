"""The text that `eval` and `sweep` measure on: how much each corpus counts, and who has seen it."""

import os
import pickle
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from hashlib import sha256
from pathlib import Path
from typing import IO

from tok_train.corpus.batch import Batch, ReadStats, TextSource
from tok_train.corpus.sources.arguments import GivenSource
from tok_train.counting.mixing import WeightedSource, check_shares, mixed, tempered
from tok_train.evaluation.corpora import Corpora
from tok_train.runtime.errors import TokTrainError
from tok_train.runtime.reporting import Reporter
from tok_train.runtime.text import some_of
from tok_train.tokenizer.folder import TokenizerFolder


@dataclass
class MeasuredCorpus:
    """The sources of one name."""

    name: str
    members: list[tuple[GivenSource, TextSource]]
    # The bytes of each member, once it has been read.
    sizes: list[int] = field(default_factory=list)
    # After `keep`: the file, and where each batch starts in it.
    _kept: tuple[IO[bytes], list[int]] | None = None

    def read(self, label: str, reporter: Reporter) -> Iterator[Batch]:
        if self._kept:
            file, starts = self._kept
            for start in starts:
                file.seek(start)
                yield pickle.load(file)
            return
        self.sizes = [0] * len(self.members)
        for number, (_, source) in enumerate(self.members):
            for batch in source.read(label, reporter):
                self.sizes[number] += len(batch.text)
                yield batch
        if not any(self.sizes):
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
        super().__init__({name: MeasuredCorpus(name, one) for name, one in corpora.members.items()})
        self._corpora, self._parallel = corpora, list((parallel or {}).values())
        for group in self._groups():
            check_shares([corpus.members[number][0] for corpus, number in group])

    def _groups(self) -> Iterator[list[tuple[MeasuredCorpus, int]]]:
        """The sources of the recipe, and then the others. Each group is mixed by itself."""
        for is_from_recipe in (True, False):
            yield [
                (corpus, number)
                for corpus in self.values()
                for number, (given, _) in enumerate(corpus.members)
                if (id(given) in map(id, self._corpora.of_recipe)) == is_from_recipe
            ]

    def weights(self) -> dict[str, float]:
        """How many times each corpus counts, if mixed as in training. It must have been read."""
        weighted = dict.fromkeys(self, 0.0)
        for group, temperature in zip(self._groups(), (self._corpora.temperature, 1), strict=True):
            sources = []
            for entry, (corpus, number) in enumerate(group):
                declared = WeightedSource.declared(corpus.members[number][0], entry)
                sources.append(replace(declared, stats=ReadStats(bytes=corpus.sizes[number])))
            sizes = [one.size for one in tempered(mixed(sources, sources), temperature)]
            read = sum(corpus.sizes[number] for corpus, number in group)
            for (corpus, _), size in zip(group, sizes, strict=True):
                weighted[corpus.name] += float(size and size * read / sum(sizes))
        return {name: size / sum(self[name].sizes) for name, size in weighted.items()}

    def note_what_was_trained_on(self, folder: TokenizerFolder, reporter: Reporter) -> None:
        """Tell if the manifest lists measured files among its sources, or as parity's dev set."""
        with suppress(TokTrainError):  # A tokenizer can be measured whatever its manifest holds.
            if not (manifest := folder.manifest):
                return
            files = (file for source in self._corpora.sources for file in source.files[:100])
            paths = [Path(file.location) for file in files if not file.url and file.size]
            seen = [
                path.name
                for path in (*paths, *self._parallel)
                if any(_is_input(path, one) for one in manifest.inputs)
                or any(_is_source(path, one) for one in manifest.sources)
            ]
            if seen:
                reporter.note(
                    f"training has seen {some_of(dict.fromkeys(seen), 3)}, which flatters the "
                    "figures. Measure on other text, such as that of a recipe's `holdout`."
                )


def _is_input(path: Path, listed: Mapping[str, str]) -> bool:
    is_named = listed.get("file") == path.name
    return is_named and listed.get("sha256") == sha256(path.read_bytes()).hexdigest()


def _is_source(path: Path, listed: Mapping[str, object]) -> bool:
    """A manifest has a source's path as it was written, without the folder that it started in."""
    path = Path(os.path.abspath(path))  # noqa: PTH100 (it must drop each `..`)
    for label in filter(None, str(listed.get("source", "")).split(", ")):
        patterns = [os.path.abspath(os.path.expanduser(label))]  # noqa: PTH100, PTH111
        end = "/".join(part for part in Path(label).parts if part != "..")
        if "/" in end or (end and path.stat().st_size == listed.get("bytes")):
            patterns.append(end)
        if any(one.match(pattern) for one in (path, *path.parents) for pattern in patterns):
            return True
    return False
