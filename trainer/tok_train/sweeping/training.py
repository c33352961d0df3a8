"""Trains the variants of a sweep, each into a folder of its own."""

import os
import shutil
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Any

from tok_train.api.options import TrainingOptions
from tok_train.corpus.sources.arguments import GivenSource, resolve_corpus
from tok_train.counting.shared import SharedCounts, counting_key
from tok_train.recipe.loading import LoadedRecipe, RecipeLike, load_recipe, load_with_values
from tok_train.recipe.source import HOLDOUT_KEYS
from tok_train.runtime.errors import RecipeError, TokTrainError
from tok_train.runtime.redaction import redacted
from tok_train.runtime.reporting import Reporter
from tok_train.storage.output_folder import workspace
from tok_train.sweeping.record import SweepRecord
from tok_train.sweeping.variants import Combination, assignments, give_names
from tok_train.tokenizer.manifest import file_hashes
from tok_train.training.run import Run
from tok_train.verification.gate import Refusal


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
    """The constructor validates each variant's recipe, and names the variants."""

    recipe: RecipeLike
    # Those of `--set`, for all the variants.
    settings: Sequence[str | Mapping[str, Any]]
    # Training text from Python, if any.
    corpus: Any
    variants: list[Combination]
    output: Path
    options: TrainingOptions
    reporter: Reporter

    def __post_init__(self) -> None:
        for variant in self.variants:
            with self._about(variant):
                _, read = load_with_values(self.recipe, [*self.settings, *variant.changes])
                variant.settings = {key: read[key] for key in variant.given}
        give_names(self.variants)

    def load(self, variant: Combination) -> LoadedRecipe:
        return load_recipe(self.recipe, [*self.settings, *variant.changes])

    def common_recipe(self) -> LoadedRecipe:
        """The first variant's, but with the sources and the mixture from before `--vary`."""
        first = self.variants[0]
        given = {k: v for k, v in first.given.items() if not k.startswith(("corpus.", "mixing"))}
        with suppress(RecipeError):  # The sources may be valid only with the varied keys.
            return self.load(Combination(given))
        return self.load(first)

    def require_held_out(self, measured: Sequence[GivenSource]) -> None:
        """Refuse a variant that would train on text which these sources hold out."""
        held = {one.label: one.keys for one in measured if one.keys.holdout}
        for variant in self.variants:
            with self._about(variant):
                for one in resolve_corpus(self.corpus, self.load(variant)):
                    common = held.get(one.label, one.keys)
                    for key in ("holdout", *HOLDOUT_KEYS):
                        if getattr(one.keys, key) != getattr(common, key):
                            raise RecipeError(
                                f"another `{key}` holds out other text of {one.label}, so it would "
                                "be measured on what it trained on. Measure on a --corpus."
                            )

    def check(self, inputs: list[Path]) -> dict[str, list[Combination]]:
        """Refuse all that can be known without training. Gives the variants by `counting_key`.

        `inputs` are the folders that the sweep reads beside those of its recipe.
        """
        groups: dict[str, list[Combination]] = defaultdict(list)
        record, force, reads_a_pipe = SweepRecord(self.output), self.options["force"], False
        for variant in self.variants:
            with self._about(variant):
                run = self._run(variant)
                job = run.job
                if force or not record.up_to_date(variant.folder, run.identity()):
                    read = [path for key, path in job.plan.origin.paths.items() if key[-1] != "dir"]
                    record.require_replaceable(variant.folder, self._owner, inputs + read, force)
                groups[counting_key(job.inputs, job.plan.learning)].append(variant)
                reads_a_pipe |= not all(s.can_read_twice for s in job.inputs.text_sources.values())
        if reads_a_pipe and len(groups) > 1:
            raise RecipeError(
                f"these variants count the text in {len(groups)} ways, but stdin, a pipe or an "
                "iterator can be read only once. Save the text to a file, or give a list."
            )
        self._warn()
        return groups

    def train(self, groups: Mapping[str, list[Combination]]) -> None:
        """Train the variants that `check` gave, unless their folders are up to date."""
        with workspace(self.output.resolve(), inside=True) as scratch:
            record = SweepRecord(self.output)
            for key, variants in groups.items():
                with SharedCounts(scratch / "counts", self.reporter) as shared:
                    for variant in variants:
                        self._train(variant, key, shared, record)
            shutil.rmtree(scratch / "counts", ignore_errors=True)
        self._warn()

    @contextmanager
    def _about(self, variant: Combination) -> Iterator[None]:
        """A refusal in the block rules the variant out. Any other error names the variant."""
        try:
            yield
        except TokTrainError as error:
            # Before training, a refusal comes as an error at a key of the recipe.
            cause: BaseException | None = error
            while cause and not isinstance(cause, Refusal):
                cause = cause.__context__
            if isinstance(cause, Refusal):
                variant.refusal = redacted(" ".join(cause.reasons))
                return
            kind = RecipeError if isinstance(error, RecipeError) else TokTrainError
            own, why = ", ".join(assignments(variant.changes)), str(error).removeprefix("--set: ")
            raise kind(f"the variant with {own}: {why}") from None

    def _run(self, variant: Combination) -> Run:
        """Runs are not kept: 200 take much memory."""
        reporter = _VariantReporter(self.reporter, variant)
        return Run(self.load(variant), reporter, self.corpus, self.output / variant.folder)

    @property
    def _owner(self) -> str:
        """A recipe in a file stays the same recipe when it is edited."""
        recipe, keys = self.recipe, list(self.variants[0].given)
        if isinstance(recipe, str | os.PathLike):
            recipe = Path(recipe).resolve()
            if recipe.drive == (output := self.output.resolve()).drive:
                recipe = os.path.relpath(recipe, output)
            recipe = Path(recipe).as_posix()
        return sha256(repr((recipe, keys)).encode()).hexdigest()

    def _train(
        self, variant: Combination, key: str, shared: SharedCounts, record: SweepRecord
    ) -> None:
        run, folder = self._run(variant), variant.folder
        if counting_key(run.job.inputs, run.job.plan.learning) != key:
            raise TokTrainError(
                "the corpus has changed since the sweep began, so the variants would not be "
                "comparable. Run it again once the corpus is complete."
            )
        identity = run.identity()
        if not self.options["force"] and (entry := record.up_to_date(folder, identity)):
            self.reporter.note(f"{variant.name} is up to date.")
            variant.warnings, variant.refusal = entry["warnings"], entry.get("refusal")
            return
        self.reporter.note(f"training {variant.name}.")
        record.update(folder, owner=self._owner, identity="", refusal=None)
        run.job.counting = shared.counting
        with self._about(variant):
            result = run.train(self.options | {"force": True})
            record.update(folder, files=file_hashes(result.folder.files))
        if run.identity() != identity:  # An input changed while it trained.
            identity = None
        record.update(folder, identity=identity, refusal=variant.refusal, warnings=variant.warnings)

    def _warn(self) -> None:
        """Each warning once, with the variants that it is about unless it is about all."""
        names: dict[str, list[str]] = defaultdict(list)
        variants = [variant for variant in self.variants if not variant.refusal]
        for variant in variants:
            for warning in variant.warnings:
                names[warning].append(variant.name)
        for warning, some in names.items():
            more = f" and {len(some) - 3} more" * (len(some) > 3)
            is_general = len(some) == len(variants)
            self.reporter.warn(warning if is_general else f"{'; '.join(some[:3])}{more}: {warning}")
