"""`parity`: each merge goes to the language that is worst off (arXiv 2508.04796).

tests/helpers/naive_parity.py states the rules simply, and merging/picking.py runs them.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from itertools import compress
from pathlib import Path

from tok_train.corpus.batch import Batch
from tok_train.corpus.sources.arguments import resolve_corpus
from tok_train.corpus.sources.parallel_text import (
    aligned,
    default_reference,
    language_files,
    read_parallel,
)
from tok_train.counting.corpus_count import counting
from tok_train.counting.counted import Counted
from tok_train.counting.inputs import find_inputs
from tok_train.counting.mixing import WeightedSource
from tok_train.counting.words import Words
from tok_train.encoding.text_encoder import TextEncoder
from tok_train.merging.intake import Intake
from tok_train.merging.merger import Advance, Merger
from tok_train.merging.picking import HELD_BACK, IS_EXHAUSTED, MERGES, new_picker
from tok_train.methods.learner.learner import Schedule, learn_merges
from tok_train.methods.learner.vocabulary import Vocabulary
from tok_train.methods.method import Extras, Input, Job, Method
from tok_train.planning.layout import Arrangement
from tok_train.recipe import schema
from tok_train.recipe.origin import Origin
from tok_train.runtime.errors import Key, KeyProblem, TokTrainError, at_key
from tok_train.runtime.json_files import Json, json_bytes
from tok_train.runtime.reporting import Reporter
from tok_train.runtime.text import nearest, table
from tok_train.tokenizer.finished import FinishedTokenizer

_KEY = ("parity",)
_DEV_KEY = ("parity", "dev")


class Parity(Method, Schedule):
    """Gives each merge to the language that is worst off. It is its own schedule of merges.

    The groups of words are: each language, all other sources, and each language's dev text.
    """

    def __init__(self, settings: schema.Parity, origin: Origin) -> None:
        self._settings = settings
        self._origin = origin
        self._dev_inputs: list[Input] = []
        # By language, in the order of the corpus. There are either dev lines or ratios.
        self._dev_lines: dict[str, list[str]] = {}
        self._ratios: dict[str, float] = {}
        self._reference = ""

    def prepare(self, job: Job) -> None:
        settings, sources, reporter = self._settings, job.inputs.sources, job.reporter
        if settings.dev:
            with at_key(*_DEV_KEY):
                offered = self._read_dev(sources, reporter)
            self._reference = _reference(settings, offered, self._dev_lines)
            if any(one.ratio for one in sources):
                raise KeyProblem(_DEV_KEY, "with this, no source's `ratio` is used. Remove those.")
        elif settings.target or settings.reference:
            raise KeyProblem(
                (*_KEY, "target" if settings.target else "reference"),
                "this compares the languages on parallel text. Set `parity.dev` to a folder of it.",
            )
        else:
            self._ratios = _ratios_of(sources)

        self._languages = languages = list(self._dev_lines or self._ratios)
        if len(languages) == 1:
            raise KeyProblem(
                _KEY, f"{languages[0]} is the only language, so nothing can be balanced. Add one."
            )
        if settings.after >= (room := job.plan.layout.room(job.plan.alphabet)) > 0:
            raise KeyProblem(
                (*_KEY, "after"),
                f"this leaves no merge to balance the languages. Set less than {room:,}.",
            )
        if settings.target:
            unused = {"after", "window", "alpha"}
            for key in settings.model_dump(include=unused, exclude_defaults=True):
                raise KeyProblem((*_KEY, key), "with `parity.target`, this is not used. Remove it.")
        elif others := dict.fromkeys(n for n in map(_language, sources) if n not in languages):
            lacking = "dev file" if settings.dev else "`ratio`"
            if not settings.after:
                raise KeyProblem(
                    _KEY,
                    f"{', '.join(others)}: no {lacking}, so nothing would be learned from this "
                    "text. Give it one, or set `parity.target` or `parity.after`.",
                )
            reporter.note(
                f"{', '.join(others)}: no {lacking}, so this text counts only in the first "
                f"{settings.after:,} merges (`parity.after`)."
            )

    def _read_dev(self, sources: Sequence[WeightedSource], reporter: Reporter) -> list[str]:
        """Keep the sentences of the sources' languages, and return all the dev text's languages."""
        names = list(dict.fromkeys(source.name for source in sources if source.name))
        if isinstance(given := self._origin.objects.get(_DEV_KEY), dict):
            for name in (one for one in given if one not in names):
                raise TokTrainError(f"{name} is not a source's `name`. {nearest(name, names)}")
            self._dev_lines = aligned({one: given[one] for one in names if one in given}, reporter)
            self._dev_inputs = [json_bytes(self._dev_lines)]
            return list(given)
        folder = self._origin.paths[_DEV_KEY]
        matched = _matching_files(folder, files := language_files(folder), names)
        self._dev_lines, self._dev_inputs = read_parallel(matched, reporter), [*matched.values()]
        return list(files)

    def input_files(self) -> list[tuple[Key, Input]]:
        return [(_DEV_KEY, one) for one in self._dev_inputs]

    def learn(self, vocabulary: Vocabulary, counted: Counted) -> Vocabulary:
        self.held_out = self._dev_words(counted)
        learned = learn_merges(vocabulary, counted, schedule=self)
        self._tell(counted.resources.reporter, len(learned.learned))
        return learned

    def _dev_words(self, counted: Counted) -> list[Words]:
        if not self._dev_lines:
            return []
        pipeline, here = counted.pipeline, replace(counted.resources, scheduler=None)
        given = resolve_corpus([{"texts": lines} for lines in self._dev_lines.values()])
        inputs = find_inputs(given, pipeline, here.reporter)
        with counting(inputs, pipeline, here, name="dev") as dev:
            return [
                Words.of(dict(word for part in dev.words([number]) for word in part.items()))
                for number in range(len(given))
            ]

    def groups(self, sources: Sequence[WeightedSource]) -> list[list[int]]:
        members: dict[str, list[int]] = {language: [] for language in self._languages}
        others: list[int] = []
        for number, source in enumerate(sources):
            members.get(_language(source), others).append(number)
        return [*members.values(), others]

    def run(self, merger: Merger, intake: Intake, count: int, advance: Advance) -> None:
        settings, names = self._settings, self._languages
        corpus_groups = len(names) + 1
        if not settings.target:
            merger.rank_by(new_picker(pooled=corpus_groups))
            count -= merger.learn(min(settings.after, count), advance)

        judged = slice(corpus_groups, None) if self.held_out else slice(0, len(names))
        picker = new_picker(
            pooled=corpus_groups if settings.target else 0,
            first_judged=judged.start,
            symbols=intake.symbols[judged].tolist(),
            ratios=list(self._ratios.values()),
            target=settings.target or 0,
            reference=names.index(self._reference) if self.held_out else 0,
            window=settings.window,
            alpha=settings.alpha,
            merges=max(count, 0),
        )
        merger.rank_by(picker)
        merger.learn(count, advance)
        self._merges = dict(zip(names, picker.column(MERGES).tolist(), strict=False))
        # The languages that ran out of pairs, and those that the window made wait.
        self._exhausted = list(compress(names, picker.column(IS_EXHAUSTED)))
        self._held_back = list(compress(names, picker.column(HELD_BACK)))

    def _tell(self, reporter: Reporter, all_merges: int) -> None:
        reference, given = self._reference, sum(self._merges.values())
        if self._exhausted:
            reporter.warn(
                f"{', '.join(self._exhausted)} ran out of pairs to merge, and got no more merges "
                "from then on. Add text, or lower `model.min_word_count` or `model.min_frequency`."
            )
        if self._settings.target and given:
            reporter.note(
                f"`parity.target` gave {given:,} of {all_merges:,} merges to single languages. "
                f"That leaves fewer for {reference}, so part of the gain comes from making "
                f"{reference} worse. `eval` beside plain training shows by how much."
            )
        if self._held_back:
            reporter.note(
                f"the window held back {', '.join(self._held_back)}: some merges went to languages "
                "that were better off. To prevent that, set `parity.window: 0`."
            )

    def extras(self, vocabulary: Vocabulary, ids: Arrangement, result: FinishedTokenizer) -> Extras:
        """The dev text is measured here, since later methods change the merges."""
        keys: Json = {"merges": self._merges, "exhausted": self._exhausted}
        rows = [["language", "merges"], *([name, f"{n:,}"] for name, n in self._merges.items())]
        if self._dev_lines:
            encoder = TextEncoder(result)
            tokens = {
                name: len(encoder.encode(Batch.of([line.encode() for line in lines])).ids)
                for name, lines in self._dev_lines.items()
            }
            relative = {name: one / max(tokens[self._reference], 1) for name, one in tokens.items()}
            rounded = {name: round(value, 4) for name, value in relative.items()}
            keys |= {"reference": self._reference, "relative": rounded}
            rows[0].append(f"dev tokens over {self._reference}")
            for row in rows[1:]:
                row.append(f"{relative[row[0]]:.2f}")
        return Extras({}, {"parity": keys}, [table(rows, align="lrr")])


def _reference(settings: schema.Parity, in_folder: list[str], languages: Collection[str]) -> str:
    """By default the one that `eval --parallel` picks in the dev folder, if that has a source."""
    wanted = settings.reference or default_reference(in_folder)
    if wanted in languages:
        return wanted
    if settings.reference:
        raise KeyProblem(
            (*_KEY, "reference"),
            f"{wanted} is not the name of a source with a dev file. {nearest(wanted, languages)}",
        )
    if settings.target:
        raise KeyProblem(
            (*_KEY, "target"),
            f"the default reference is {wanted}, but no source has that name. Add one, or set "
            f"`parity.reference` to one of {', '.join(languages)}.",
        )
    return default_reference(name for name in in_folder if name in languages)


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


def _matching_files(
    folder: Path, files: Mapping[str, Path], names: Sequence[str]
) -> dict[str, Path]:
    """Those of the dev folder's `files` that have the name of a source."""
    matched = {name: files[name] for name in names if name in files}
    if not matched:
        raise TokTrainError(
            f"no file in {folder} matches a source's `name`. Its .txt files: "
            f"{', '.join(files) or 'none'}. The names: {', '.join(names) or 'none'}. "
            "Give each language's source a `name`, and call its dev file NAME.txt."
        )
    # A source may have no dev file on purpose, but hi beside Hi.txt or hin_Deva.txt is a mistake.
    spare = sorted(path.name for path in folder.iterdir() if path not in matched.values())
    for name in names:
        alike = [file for file in spare if file.lower().startswith(name.lower())]
        if alike and name not in matched:
            raise TokTrainError(
                f"if {alike[0]} is the dev file of {name}, rename it {name}.txt. If it is not, "
                "give that source another name."
            )
    return matched
