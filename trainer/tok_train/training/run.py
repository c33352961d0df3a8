"""A run from end to end: prepare, count, learn, lay out the ids, write."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from tok_train.corpus.context import ReadContext
from tok_train.corpus.sources.arguments import refuse_splits_and_columns, resolve_corpus
from tok_train.counting.corpus_count import counting
from tok_train.counting.counted import Counted
from tok_train.counting.scheduling.checkpoint import digest
from tok_train.counting.scheduling.division import Shard
from tok_train.counting.shared import counting_key
from tok_train.formats.registry import render_format
from tok_train.methods.learner.passes import first_pass
from tok_train.methods.learner.vocabulary import Vocabulary
from tok_train.methods.registry import methods_for
from tok_train.planning.corpus_review import review_corpus
from tok_train.planning.job import Job
from tok_train.planning.layout import Arrangement
from tok_train.planning.plan import Plan
from tok_train.planning.review import pass_gate, review_recipe
from tok_train.planning.starting_point import StartingPoint
from tok_train.recipe.loading import LoadedRecipe
from tok_train.runtime.budget import Allowance, OverBudget
from tok_train.runtime.errors import RecipeError, TokTrainError
from tok_train.runtime.json_files import Json
from tok_train.runtime.machine import release_memory
from tok_train.runtime.reporting import Reporter
from tok_train.runtime.resources import Resources, RunOptions
from tok_train.runtime.versions import library_versions
from tok_train.storage.output_folder import (
    OutputFolder,
    claim_folder,
    refuse_to_overwrite,
    workspace,
)
from tok_train.tokenizer.file_names import MANIFEST
from tok_train.tokenizer.folder import TokenizerFolder
from tok_train.training import writing
from tok_train.training.provenance import provenance
from tok_train.training.results import CountResult, Result
from tok_train.verification.gate import Refusal

# Disk space for the standard files, for each id.
_FILE_BYTES_PER_ID = 60

# The review skips a file that needs more. Counting then opens it, and can advise a budget.
_REVIEW_MEMORY = 64 << 20


class Run:
    """The constructor validates the recipe and finds the input files, without reading any text.

    `corpus` is the argument of that name in Python. `output` is the tokenizer's folder; with None,
    training writes nothing.
    """

    def __init__(
        self,
        loaded: LoadedRecipe,
        reporter: Reporter,
        corpus: Any = None,
        output: Path | None = None,
        is_only_checked: bool = False,
    ) -> None:
        refuse_splits_and_columns(corpus)
        given, origin = resolve_corpus(corpus, loaded), loaded.origin
        recipe = loaded.recipe.model_copy(update={"corpus": [one.keys for one in given]})
        with origin.locating():
            self._methods = methods_for(recipe, origin)
            start = StartingPoint.of_recipe(recipe)
            for method in self._methods:
                start = method.adjust(start)
            self.job = Job(Plan(recipe, origin, start), reporter, given, output, is_only_checked)
            review_recipe(self.job.plan, reporter)
            for method in self._methods:
                method.prepare(self.job)
            self._inputs = self.job.inputs

    def input_paths(self) -> Iterator[Path | None]:
        """The local files that the run reads, which no output may replace."""
        inputs = (one for method in self._methods for _, one in method.input_files())
        files = [one for one in inputs if not isinstance(one, bytes)]
        files += (file for source in self._inputs.text_sources.values() for file in source.files)
        files += (one.file for one in self._inputs.saved.files) if self._inputs.saved else ()
        origin = self.job.plan.origin
        yield from (origin.path, origin.paths.get(("output", "chat_template")))
        yield from (file if isinstance(file, Path) else Path(file.location) for file in files)

    def train(self, options: RunOptions) -> Result:
        job, plan = self.job, self.job.plan
        with (
            job.reporter.phase("writing"),
            self._destination(options.force) as (target, scratch),
            options.resources(scratch, job.reporter) as resources,
            plan.origin.locating(),
        ):
            with suppress(OverBudget), job.reporter.phase("preparing"):
                context = ReadContext.of(job.reporter, Allowance(_REVIEW_MEMORY))
                review_corpus(plan, self._inputs, context)
            inputs = provenance(job, self._methods)
            vocabulary = Vocabulary.at_start(plan)
            resources.budget.require(
                writing.memory_for_ids(plan), "to write a vocabulary of this size"
            )
            # The gate is inside the passes, so that they keep their counts if it refuses.
            with job.reporter.phase("counting"), ExitStack() as passes:
                counted = passes.enter_context(first_pass(job, resources))
                vocabulary, measured = self._learn(vocabulary, counted, resources, passes)
                release_memory()
                with job.reporter.phase("writing"):
                    ids = self._lay_out(vocabulary, resources)
                    folder, summary = self._folder(vocabulary, ids, inputs | measured)
                    if target:
                        target.save(folder)
        manifest = folder.json(MANIFEST)
        seconds = job.reporter.seconds
        return Result(folder.tokenizer.loaded, manifest, job.output, seconds, folder, summary)

    def identity(self) -> str | None:
        """A hash of all that decides the trained files; None if a source could change unnoticed."""
        job, plan = self.job, self.job.plan
        if not all(source.identity for source in self._inputs.text_sources.values()):
            return None
        return digest(
            plan.recipe.resolved(),
            counting_key(self._inputs, plan.learning),
            provenance(job, self._methods),
            plan.config(plan.outline),
            library_versions(),
        )

    def count(self, path: Path, shard: Shard, options: RunOptions) -> CountResult:
        """Count the words of one `shard` of the corpus into the count file `path`."""
        job, target = self.job, path.resolve()
        if target.is_dir():
            raise RecipeError(f"{path} is a folder. Give -o a file name, such as counts.parquet.")
        refuse_to_overwrite([target], self.input_paths())
        if target.exists() and not options.force:
            raise RecipeError(f"{path} exists already. Add --force, or use another -o.")
        if options.scheduler and shard.of > 1:
            raise RecipeError("a cluster divides the work itself. Give --scheduler or --shard.")
        with (
            workspace(target) as scratch,
            options.resources(scratch, job.reporter) as resources,
            counting(self._inputs, job.plan.learning, resources, shard, to_save=True) as counted,
        ):
            sources = counted.describe_sources()
            if shard.of == 1 and not any(source["bytes"] for source in sources):
                raise TokTrainError("the corpus holds no text. Check its paths and `field`.")
            rows = counted.save(target, resources)
        return CountResult(path, rows, sources)

    @contextmanager
    def _destination(self, force: bool) -> Iterator[tuple[OutputFolder | None, Path]]:
        """The output folder, if there is one, and a place for spilled counts."""
        if self.job.output is None:
            with tempfile.TemporaryDirectory(prefix="tok-train-") as scratch:
                yield None, Path(scratch)
        else:
            room = _FILE_BYTES_PER_ID * self.job.plan.layout.size
            with claim_folder(self.job.output, force, room, self.job.reporter) as folder:
                writing.require_replaceable(self.job.plan, folder, self.input_paths())
                yield folder, folder.workspace

    def _learn(
        self, vocabulary: Vocabulary, counted: Counted, resources: Resources, passes: ExitStack
    ) -> tuple[Vocabulary, Json]:
        """Let each method continue from the one before. Also returns keys for the manifest."""
        measured: Json = {"sources": counted.describe_sources()}
        for method in self._methods:
            counted = passes.enter_context(method.count(self.job, counted, resources))
            with self.job.reporter.phase("merging"):
                learned = method.learn(self.job, vocabulary, counted, resources)
            vocabulary = learned.vocabulary
            measured |= learned.manifest
        return vocabulary, measured | {"bytes_per_token": round(learned.bytes_per_token, 3)}

    def _lay_out(self, vocabulary: Vocabulary, resources: Resources) -> Arrangement:
        resources.budget.require(
            writing.memory_for_characters(vocabulary),
            "for tokens this long, which `model.max_token_length` prevents",
        )
        ids = vocabulary.plan.layout.arrange(vocabulary.alphabet, vocabulary.learned)
        if fillers := ids.kinds.count("filler"):
            self.job.reporter.warn(
                f"the corpus ran out of merges: {fillers:,} ids are fillers, "
                "which no text encodes to."
            )
        return ids

    def _folder(
        self, vocabulary: Vocabulary, ids: Arrangement, measured: Json
    ) -> tuple[TokenizerFolder, list[str]]:
        """The finished folder, and what the methods say of it. `measured` is for the manifest."""
        plan, tokens, recipe = self.job.plan, vocabulary.tokens, self.job.plan.recipe
        merges = [(tokens[left], tokens[right]) for left, right, _ in vocabulary.merges]
        tokenizer = plan.tokenizer(ids, merges)
        writing.require_planned_ids(tokenizer, ids)
        name = str(recipe.name)
        folder = TokenizerFolder.of(name, tokenizer, plan.config(tokenizer)).with_stop_tokens()
        for kind in recipe.output.formats:
            try:
                folder = folder.with_files(render_format(kind, folder))
            except TokTrainError as error:
                raise Refusal([str(error)], f"Take {kind} out of `output.formats`.") from None
            release_memory()
        keys = {"name": name, "allow": recipe.allow, "recipe": recipe.resolved()} | measured
        summary: list[str] = []
        for method in self._methods:
            extras = method.extras(vocabulary, ids, tokenizer)
            folder = folder.with_files(extras.files)
            keys |= extras.manifest
            summary += extras.summary
        folder = folder.with_manifest(keys, plan.free_slots, folder.files, recipe.output.model_card)
        return pass_gate(plan, folder, self.job.reporter), summary
