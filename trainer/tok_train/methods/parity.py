"""`parity`: each merge goes to the language that is worst off (arXiv 2508.04796).

merging/naive_parity.py states the rule in its simplest form.
"""

from collections import Counter, deque
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np

from tok_train.corpus.sources.arguments import resolve_corpus
from tok_train.corpus.sources.parallel_text import language_files, read_parallel
from tok_train.counting.corpus_count import counting
from tok_train.counting.counted import Counted
from tok_train.counting.inputs import find_inputs
from tok_train.counting.mixing import WeightedSource
from tok_train.counting.words import Words
from tok_train.merging.intake import Intake
from tok_train.merging.merger import Advance, Merger
from tok_train.methods.learner.learner import Schedule, learn_merges
from tok_train.methods.learner.vocabulary import Learned, Vocabulary
from tok_train.methods.method import Method
from tok_train.planning.job import Job
from tok_train.recipe import schema
from tok_train.recipe.origin import Origin
from tok_train.runtime.errors import KeyProblem, TokTrainError
from tok_train.runtime.reporting import Reporter
from tok_train.runtime.resources import Resources

_KEY = ("parity",)
_DEV_KEY = ("parity", "dev")


class Parity(Method):
    def __init__(self, settings: schema.Parity, origin: Origin) -> None:
        self._settings = settings
        self._origin = origin
        # By language, in the order of the corpus. One of the two stays empty.
        self._dev_lines: dict[str, list[str]] = {}
        self._ratios: dict[str, float] = {}

    @classmethod
    def for_recipe(cls, recipe: schema.Recipe, origin: Origin) -> Method | None:
        if recipe.parity and recipe.base:
            raise KeyProblem(_KEY, "this cannot be combined with `base`. Remove one of them.")
        return cls(recipe.parity, origin) if recipe.parity else None

    def prepare(self, job: Job) -> None:
        sources, reporter = job.inputs.sources, job.reporter
        if dev := self._settings.dev:
            folder = self._origin.folder(*_DEV_KEY) / Path(dev).expanduser()
            self._dev_lines = _read_dev_set(folder, [one.name for one in sources], reporter)
            if any(one.ratio for one in sources):
                reporter.warn("`parity.dev` is set, so the sources' `ratio` is not used.")
        else:
            self._ratios = _ratios_of(sources)

        languages = list(self._dev_lines or self._ratios)
        if len(languages) == 1:
            reporter.warn(f"`parity` has one language, {languages[0]}, which gets all its merges.")
        if others := dict.fromkeys(n for n in map(_language, sources) if n not in languages):
            # Without a pooled start, their text would be read for nothing.
            (reporter.note if self._settings.after else reporter.warn)(
                f"{', '.join(others)}: no {'dev file' if dev else '`ratio`'}, so this text counts "
                f"only in the first {self._settings.after:,} merges (`parity.after`)."
            )

    def learn(
        self, job: Job, vocabulary: Vocabulary, counted: Counted, resources: Resources
    ) -> Learned:
        schedule = _WorstOffFirst(self._settings, self._dev_words(job, resources), self._ratios)
        learned = learn_merges(vocabulary, counted, resources, schedule=schedule)
        if not any(schedule.merges.values()):
            job.reporter.warn(
                "the pooled start made all the merges, so `parity` changed nothing. "
                "Lower `parity.after`."
            )
        return learned.reporting({"parity": {"merges": schedule.merges}})

    def _dev_words(self, job: Job, resources: Resources) -> dict[str, Words]:
        if not self._dev_lines:
            return {}
        pipeline, here = job.plan.learning, replace(resources, scheduler=None)
        given = resolve_corpus([{"texts": lines} for lines in self._dev_lines.values()])
        inputs = find_inputs(given, pipeline, job.reporter)
        with counting(inputs, pipeline, here, name="dev") as counted:
            return {
                name: Words.of(dict(w for part in counted.words(here, [n]) for w in part.items()))
                for n, name in enumerate(self._dev_lines)
            }


class _WorstOffFirst(Schedule):
    """The groups of words are each language, the sources of none, and each language's dev text."""

    def __init__(
        self, settings: schema.Parity, dev: Mapping[str, Words], ratios: Mapping[str, float]
    ) -> None:
        self._settings = settings
        self._languages = list(dev or ratios)
        self._ratios = np.array(list(ratios.values()))
        self.held_out = list(dev.values())
        # How many merges each language has been given.
        self.merges = dict.fromkeys(self._languages, 0)

    def groups(self, sources: Sequence[WeightedSource]) -> list[list[int]]:
        members: dict[str, list[int]] = {language: [] for language in self._languages}
        others: list[int] = []
        for number, source in enumerate(sources):
            members.get(_language(source), others).append(number)
        return [*members.values(), others]

    def run(self, merger: Merger, intake: Intake, count: int, advance: Advance) -> None:
        languages = len(self._languages)
        merger.rank_by([range(intake.groups[languages + 1])])
        count -= merger.learn(min(self._settings.after, count), advance)

        merger.rank_by([range(*shards) for shards in pairwise(intake.groups[: languages + 1])])
        window, exhausted = _Window(self._settings, languages), set[int]()
        while count > 0 and len(exhausted) < languages:
            worst_first = [n for n in self._worst_first(merger, intake) if n not in exhausted]
            language = window.pick(worst_first)
            if merger.learn(1, advance, ranking=language):
                self.merges[self._languages[language]] += 1
                count -= 1
            else:
                exhausted.add(language)

    def _worst_first(self, merger: Merger, intake: Intake) -> list[int]:
        """The languages by number. Of two that are equally well off, the earlier comes first."""
        lengths, languages = intake.lengths(merger.saved), len(self._languages)
        if self.held_out:
            standing = -lengths[-languages:]
        else:
            compression = intake.symbols[:languages] / np.maximum(lengths[:languages], 1)
            standing = compression / self._ratios
        return list(np.argsort(standing, kind="stable").tolist())


class _Window:
    """Keeps any language from taking more than its share of the latest picks."""

    def __init__(self, settings: schema.Parity, languages: int) -> None:
        self._size = settings.window
        self._share = settings.alpha / languages
        self._picks: deque[int] = deque()
        self._held: Counter[int] = Counter()

    def pick(self, languages: list[int]) -> int:
        """The first that is within its share, or else the first."""
        within = (n for n in languages if self._held[n] / max(self._size, 1) <= self._share)
        language = next(within, languages[0])
        self._picks.append(language)
        self._held[language] += 1
        if len(self._picks) > self._size:
            self._held[self._picks.popleft()] -= 1
        return language


def _language(source: WeightedSource) -> str:
    return source.name or source.label


def _ratios_of(sources: Sequence[WeightedSource]) -> dict[str, float]:
    ratios: dict[str, float] = {}
    for source in sources:
        language, ratio = _language(source), float(source.ratio or 0)
        if ratio and ratios.setdefault(language, ratio) != ratio:
            raise KeyProblem(
                _KEY,
                f"the sources named {language} have the ratios {ratios[language]:g} and {ratio:g}. "
                "Give a language one `ratio`.",
            )
    if not ratios:
        raise KeyProblem(
            _KEY,
            "this needs a way to tell which language is worst off. Set `parity.dev` to a folder "
            "of parallel text, or give each language's source a `ratio`.",
        )
    return ratios


def _warn_of_misnamed(
    folder: Path, names: Sequence[str], files: Mapping[str, Path], reporter: Reporter
) -> None:
    """Code has no dev file on purpose, but hi beside Hi.txt or hin_Deva.txt has none by mistake."""
    taken = [files.get(name) for name in names]
    spare = sorted(path.name for path in folder.iterdir() if path not in taken)
    for name in names:
        alike = [file for file in spare if file.lower().startswith(name.lower())]
        if alike and name not in files:
            reporter.warn(f"if {alike[0]} is the dev file of {name}, rename it {name}.txt.")


def _read_dev_set(
    folder: Path, names: Sequence[str | None], reporter: Reporter
) -> dict[str, list[str]]:
    """The sentences of each name that has a file in `folder`."""
    named = list(dict.fromkeys(filter(None, names)))
    try:
        files = language_files(folder)
        if matched := {name: files[name] for name in named if name in files}:
            _warn_of_misnamed(folder, named, files, reporter)
            return read_parallel(matched, reporter)
    except TokTrainError as error:
        raise KeyProblem(_DEV_KEY, str(error)) from None
    raise KeyProblem(
        _DEV_KEY,
        f"no file in {folder} matches a source's `name`. Its .txt files: "
        f"{', '.join(files) or 'none'}. The names: {', '.join(named) or 'none'}. "
        "Give each language's source a `name`, and call its dev file NAME.txt.",
    )
