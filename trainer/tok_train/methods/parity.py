"""`parity`: each merge goes to the language that is worst off (arXiv 2508.04796).

merging/naive_parity.py states the rule in its simplest form.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from tok_train.corpus.sources.arguments import resolve_corpus
from tok_train.corpus.sources.parallel_text import language_files, read_parallel
from tok_train.counting.corpus_count import counting
from tok_train.counting.counted import Counted
from tok_train.counting.inputs import find_inputs
from tok_train.counting.mixing import WeightedSource
from tok_train.counting.words import Words
from tok_train.merging.intake import Intake
from tok_train.merging.merger import Advance, Merger
from tok_train.merging.picking import MERGES, new_picker
from tok_train.methods.learner.learner import Schedule, learn_merges
from tok_train.methods.learner.vocabulary import Learned, Vocabulary
from tok_train.methods.method import Method
from tok_train.planning.job import Job
from tok_train.recipe import schema
from tok_train.recipe.origin import Origin
from tok_train.runtime.errors import Key, KeyProblem, TokTrainError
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

    def input_files(self) -> list[tuple[Key, Path]]:
        folder = self._origin.folder(*_DEV_KEY) / Path(self._settings.dev or "").expanduser()
        files = language_files(folder) if self._dev_lines else {}
        return [(_DEV_KEY, files[name]) for name in self._dev_lines]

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
        self._ratios = list(ratios.values())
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
        settings, languages = self._settings, len(self._languages)
        merger.rank_by(new_picker(pooled=languages + 1))
        count -= merger.learn(min(settings.after, count), advance)

        first_judged = languages + 1 if self.held_out else 0
        picker = new_picker(
            first_judged=first_judged,
            symbols=intake.symbols[first_judged:][:languages].tolist(),
            ratios=self._ratios,
            window=settings.window,
            alpha=settings.alpha,
            merges=max(count, 0),
        )
        merger.rank_by(picker)
        merger.learn(count, advance)
        self.merges = dict(zip(self._languages, picker.column(MERGES).tolist(), strict=False))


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
