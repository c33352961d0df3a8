"""Trains every combination of some keys' values, each into a folder of its own."""

import json
import math
import os
import re
import shutil
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import reduce
from hashlib import sha256
from itertools import combinations, product
from operator import getitem
from pathlib import Path
from typing import Any

import yaml

from tok_train.counting.shared import SharedCounts, counting_key
from tok_train.recipe.loading import RecipeLike, load_recipe, plain_values
from tok_train.recipe.yaml_reader import read_yaml
from tok_train.runtime.errors import RecipeError, TokTrainError
from tok_train.runtime.redaction import redacted
from tok_train.runtime.reporting import Reporter
from tok_train.runtime.resources import RunOptions
from tok_train.runtime.text import listed, quoted
from tok_train.storage.output_folder import workspace
from tok_train.tokenizer.manifest import file_hashes
from tok_train.training.run import Run
from tok_train.training.sweep_record import SweepRecord

MOST_VARIANTS = 200
_PLAIN_VALUE = re.compile(r"[A-Za-z0-9][A-Za-z0-9.-]{0,23}")
# JSON leaves these as they are, but YAML refuses them or takes them for line ends.
_UNSAFE_IN_YAML = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")


@dataclass(frozen=True)
class Choice:
    """One value of a varied key, and its YAML: the key decides whether `no` is false or text."""

    value: Any
    text: str

    @classmethod
    def of(cls, value: Any) -> "Choice":
        if isinstance(value, Choice):
            return value
        try:
            text = json.dumps(plain_values(value), ensure_ascii=False)
        except TypeError:
            raise RecipeError(f"--vary: {value!r} is not a value that a recipe can hold.") from None
        escaped = _UNSAFE_IN_YAML.sub(lambda match: f"\\u{ord(match[0]):04x}", text)
        return cls(plain_values(value), escaped)

    @property
    def name(self) -> str:
        """As a part of a folder's name. It does not depend on the other values.

        >>> [Choice.of(value).name for value in (32000, None, {"target": 1.8})]
        ['32000', 'null', 'target-1.8-2d3af2']
        """
        text = self.value if isinstance(self.value, str) else Choice.of(self.value).text
        if plain := next(filter(_PLAIN_VALUE.fullmatch, (self.text, text)), None):
            return plain
        words = "-".join(re.findall(r"[A-Za-z0-9][A-Za-z0-9.]*", redacted(text)))
        suffix = sha256(json.dumps(self.value).encode()).hexdigest()[:6]
        return f"{words[:16].rstrip('-')}-{suffix}".lstrip("-")


@dataclass
class Combination:
    name: str
    # By dotted key: each value as it was given, and as the recipe has read it.
    choices: dict[str, Choice]
    settings: dict[str, Any] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)


def parse_vary(arguments: Sequence[str]) -> dict[str, list[Choice]]:
    """The values of `--vary` by key. They are the entries of a YAML list.

    >>> parse_vary(["parity=null,{after: 9_000}"])["parity"]
    [Choice(value=None, text='null'), Choice(value={'after': 9000}, text='{after: 9_000}')]
    """
    vary: dict[str, list[Choice]] = {}
    for argument in arguments:
        key, _, values = argument.partition("=")
        if not (key and values):
            raise RecipeError(f"--vary {quoted(argument)}: write it like vocab_size=32000,64000.")
        if key in vary:
            raise RecipeError(f"--vary {key} is given twice. List all its values in one.")
        vary[key] = _entries(key, f"[{values}]")
    return vary


def _entries(key: str, text: str) -> list[Choice]:
    try:
        values = read_yaml(text, key).value
    except RecipeError:
        values = None
    if not isinstance(values, list):
        raise RecipeError(
            f"--vary {key}: {quoted(redacted(text[1:-1]))} is not a list of YAML values. Separate "
            f"them with commas, and quote each token, glob or regex: --vary \"{key}='a,b','*.c'\"."
        )
    parsed: Any = yaml.compose(text, Loader=yaml.SafeLoader)
    texts = (text[node.start_mark.index : node.end_mark.index] for node in parsed.value)
    return list(map(Choice, values, texts))


def variants_of(vary: Mapping[str, Sequence[Any]]) -> list[Combination]:
    """Every combination. The last key changes fastest."""
    if not isinstance(vary, Mapping) or not vary:
        raise RecipeError("give at least one key to vary, such as --vary vocab_size=32000,64000.")
    for key, values in vary.items():
        if not isinstance(values, list | tuple | range) or not values:
            raise RecipeError(f"--vary {key}: give a list of one or more values.")
    for outer, inner in combinations(sorted(vary), 2):
        if inner.startswith(f"{outer}."):
            raise RecipeError(f"--vary {inner} is a part of --vary {outer}. Vary only one of them.")
    if (count := math.prod(map(len, vary.values()))) > MOST_VARIANTS:
        raise RecipeError(
            f"that makes {count:,} variants, and a sweep takes at most {MOST_VARIANTS}. Vary fewer "
            "keys or values. The size curve of `eval` gives the smaller sizes without training."
        )
    variants: dict[str, Combination] = {}
    for choices in product(*(map(Choice.of, values) for values in vary.values())):
        name = "_".join(choice.name for choice in choices)
        # Some file systems ignore letter case.
        if name.lower() in variants:
            raise RecipeError(f"the variant {name} is given twice. List each value once.")
        variants[name.lower()] = Combination(name, dict(zip(vary, choices, strict=True)))
    return list(variants.values())


class _VariantReporter(Reporter):
    """Passes notes on, but collects the warnings: most are the same for every variant."""

    def __init__(self, sweep: Reporter, variant: Combination) -> None:
        super().__init__(sweep.quiet)
        self._sweep, self.warnings = sweep, variant.warnings

    def note(self, message: str) -> None:
        self._sweep.note(message)

    def warn(self, message: str) -> None:
        if redacted(message) not in self.warnings:
            self.warnings.append(redacted(message))


@dataclass
class Sweep:
    recipe: RecipeLike
    # The KEY=VALUE of `--set`, for all the variants.
    settings: Sequence[str]
    variants: list[Combination]
    output: Path
    options: RunOptions
    reporter: Reporter

    def train(self) -> None:
        """Check all the variants, and then train those whose folders are not up to date."""
        groups = self._checked_groups(SweepRecord(self.output))
        self._warn()
        with workspace(self.output.resolve(), inside=True) as scratch:
            record = SweepRecord(self.output)
            for key, variants in groups.items():
                with SharedCounts(scratch / "counts", self.reporter) as shared:
                    for variant in variants:
                        self._train(variant, key, shared, record)
            shutil.rmtree(scratch / "counts", ignore_errors=True)
        self._warn()

    @contextmanager
    def _run(self, variant: Combination) -> Iterator[Run]:
        """A new run, whose errors name the variant. Runs are not kept: 200 take much memory."""
        own = [f"{key}={choice.text}" for key, choice in variant.choices.items()]
        try:
            loaded = load_recipe(self.recipe, [*self.settings, *own])
            document, places = loaded.origin.document, loaded.origin.overridden[-len(own) :]
            values = (reduce(getitem, place, document.value) for place in places)
            variant.settings = dict(zip(variant.choices, values, strict=True))
            reporter = _VariantReporter(self.reporter, variant)
            yield Run(loaded, reporter, output=self.output / variant.name)
        except TokTrainError as error:
            kind = RecipeError if isinstance(error, RecipeError) else TokTrainError
            reason = str(error).removeprefix("--set: ")
            raise kind(f"the variant with {redacted(', '.join(own))}: {reason}") from None

    def _checked_groups(self, record: SweepRecord) -> dict[str, list[Combination]]:
        """The variants, by their `counting_key`."""
        groups: dict[str, list[Combination]] = defaultdict(list)
        reads_a_pipe = False
        for variant in self.variants:
            with self._run(variant) as run:
                if self.options.force or not record.up_to_date(variant.name, run.identity()):
                    read = [p for key, p in run.job.plan.origin.paths.items() if key[-1] != "dir"]
                    record.require_replaceable(variant.name, self._owner, read, self.options.force)
                inputs = run.job.inputs
                groups[counting_key(inputs, run.job.plan.learning)].append(variant)
                reads_a_pipe |= not all(one.can_read_twice for one in inputs.text_sources.values())
        if reads_a_pipe and len(groups) > 1:
            raise RecipeError(
                f"these variants count the text in {len(groups)} ways, but stdin or a pipe can be "
                "read only once. Save the text to a file."
            )
        return groups

    @property
    def _owner(self) -> str:
        """A recipe in a file stays the same recipe when it is edited."""
        recipe, keys = self.recipe, list(self.variants[0].choices)
        if isinstance(recipe, str | os.PathLike):
            recipe = os.path.relpath(Path(recipe).resolve(), self.output.resolve())
        return sha256(repr((recipe, keys)).encode()).hexdigest()

    def _train(
        self, variant: Combination, key: str, shared: SharedCounts, record: SweepRecord
    ) -> None:
        with self._run(variant) as run:
            if counting_key(run.job.inputs, run.job.plan.learning) != key:
                raise TokTrainError(
                    "the corpus has changed since the sweep began, so the variants would not be "
                    "comparable. If -o is inside the corpus, move it out. Then run the sweep again."
                )
            identity = run.identity()
            if not self.options.force and (entry := record.up_to_date(variant.name, identity)):
                self.reporter.note(f"{variant.name} is up to date.")
                variant.warnings = entry["warnings"]
                return
            self.reporter.note(f"training {variant.name}.")
            record.update(variant.name, owner=self._owner, identity="")
            run.job.counting = shared.counting
            files = file_hashes(run.train(replace(self.options, force=True)).folder.files)
        if run.identity() != identity:  # An input changed while it trained.
            identity = None
        record.update(variant.name, identity=identity, files=files, warnings=variant.warnings)

    def _warn(self) -> None:
        """Each warning once, with the variants that it is about unless it is about all."""
        names: dict[str, list[str]] = defaultdict(list)
        for variant in self.variants:
            for warning in variant.warnings:
                names[warning].append(variant.name)
        for warning, some in names.items():
            is_general = len(some) == len(self.variants)
            self.reporter.warn(warning if is_general else f"{listed(some)}: {warning}")
