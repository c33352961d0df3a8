"""A run from end to end: prepare, count, learn, lay out the ids, write."""

import json
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

from tok_train.counting.corpus_count import counting
from tok_train.counting.scheduling.tasks import Shard
from tok_train.merging.merger import compile_kernels
from tok_train.methods.learner.learner import Learner
from tok_train.methods.learner.passes import describe_sources
from tok_train.methods.registry import methods_for
from tok_train.planning.corpus_review import review_corpus
from tok_train.planning.job import Job
from tok_train.planning.layout import Arrangement
from tok_train.planning.plan import Plan
from tok_train.planning.review import review_recipe
from tok_train.planning.starting_point import StartingPoint
from tok_train.recipe.loading import LoadedRecipe
from tok_train.runtime.budget import OverBudget, allowing_memory
from tok_train.runtime.errors import RecipeError, TokTrainError
from tok_train.runtime.json_files import Json, json_bytes
from tok_train.runtime.kernels.compiled_cache import compiling_beside
from tok_train.runtime.machine import release_memory
from tok_train.runtime.reporting import Reporter
from tok_train.runtime.resources import TIGHT_BUDGET, Resources, RunOptions
from tok_train.storage.folder import CONFIG, TOKENIZER
from tok_train.storage.manifest import MANIFEST
from tok_train.storage.model_card import with_model_card
from tok_train.storage.output_folder import OutputFolder, claim_folder, workspace
from tok_train.tokenizer.finished import FinishedTokenizer
from tok_train.training import writing
from tok_train.training.results import CountResult, Result

# Disk space for the standard files, for each id.
_FILE_BYTES_PER_ID = 60

# A file that takes more is first opened by counting, which can say what budget it needs.
_REVIEW_MEMORY = 64 << 20


class Run:
    """Making one refuses all that can be refused before text is read.

    `texts` take the place of the recipe's sources. `output` is the tokenizer's folder; with None,
    training writes nothing.
    """

    def __init__(
        self,
        loaded: LoadedRecipe,
        reporter: Reporter,
        texts: Iterable[Any] | None = None,
        output: Path | None = None,
    ) -> None:
        recipe, origin = loaded
        sources = recipe.corpus
        if texts is not None:
            recipe = recipe.model_copy(update={"corpus": []})
        with origin.locating():
            self._methods = methods_for(recipe, origin)
            start = StartingPoint.of_recipe(recipe)
            for method in self._methods:
                start = method.adjust(start)
            self.job = Job(Plan(recipe, origin, start), reporter, sources, texts, output)
            review_recipe(self.job.plan, reporter)
            for method in self._methods:
                method.prepare(self.job)
            self._inputs = self.job.inputs
        # Why each extra format that failed after training is missing.
        self._failures: list[str] = []

    def train(self, options: RunOptions) -> Result:
        job, plan = self.job, self.job.plan
        with (
            self._destination(options.force) as (folder, scratch),
            options.resources(scratch, job.reporter) as resources,
            plan.origin.locating(),
            _merge_kernels(resources),
        ):
            with allowing_memory(_REVIEW_MEMORY, lambda *_: ""), suppress(OverBudget):
                review_corpus(plan, self._inputs, job.reporter)
            learner = Learner(plan, resources)
            resources.require(writing.memory_for_ids(plan), "to write a vocabulary of this size")
            measured: Json = {}
            for method in self._methods:
                measured |= method.learn(job, learner, resources)
            measured["bytes_per_token"] = round(learner.bytes_per_token, 3)

            ids = self._lay_out(learner, resources)
            files = self._files(learner, ids, measured)
            del learner
            release_memory()
            manifest = writing.build_manifest(plan, ids, measured, files).to_dict()
            files[MANIFEST] = json_bytes(manifest)
            if plan.recipe.output.model_card:
                files = with_model_card(files, json.loads(files[CONFIG]))
                manifest = json.loads(files[MANIFEST])
            tokenizer = writing.load_checked(files[TOKENIZER], ids)
            if folder:
                folder.publish(files)
        if folder and self._failures:
            raise TokTrainError(
                f"{job.output} was written, but without an extra format: {' '.join(self._failures)}"
            )
        for failure in self._failures:
            job.reporter.warn(failure)
        return Result(tokenizer, manifest, job.output, job.reporter.warnings, files)

    def count(self, path: Path, shard: Shard, options: RunOptions) -> CountResult:
        """Count the words of one `shard` of the corpus into the count file `path`."""
        job, target = self.job, path.expanduser().resolve()
        if target.is_dir():
            raise RecipeError(f"{path} is a folder. Give -o a file name, such as counts.parquet.")
        if target.exists() and not options.force:
            raise RecipeError(f"{path} exists already. Add --force, or use another -o.")
        if options.scheduler and shard.of > 1:
            raise RecipeError("a cluster divides the work itself. Give --scheduler or --shard.")
        with (
            workspace(target) as scratch,
            options.resources(scratch, job.reporter) as resources,
            counting(self._inputs, job.plan.learning, resources, shard, to_save=True) as counted,
        ):
            sources = describe_sources(counted)
            if shard.of == 1 and not any(source["bytes"] for source in sources):
                raise TokTrainError("the corpus holds no text. Check its paths and `field`.")
            rows = counted.save(target, resources)
        return CountResult(path, rows, sources, warnings=job.reporter.warnings)

    @contextmanager
    def _destination(self, force: bool) -> Iterator[tuple[OutputFolder | None, Path]]:
        """The output folder, if there is one, and a place for spilled counts."""
        if self.job.output is None:
            with tempfile.TemporaryDirectory(prefix="tok-train-") as scratch:
                yield None, Path(scratch)
        else:
            room = _FILE_BYTES_PER_ID * self.job.plan.layout.size
            with claim_folder(self.job.output, force, room, self.job.reporter) as folder:
                writing.require_replaceable(self.job.plan, folder)
                yield folder, folder.workspace

    def _lay_out(self, learner: Learner, resources: Resources) -> Arrangement:
        resources.require(
            writing.memory_for_characters(learner),
            "for tokens this long, which `model.max_token_length` prevents",
        )
        ids = self.job.plan.layout.arrange(learner.alphabet, learner.learned)
        if fillers := ids.kinds.count("filler"):
            self.job.reporter.warn(
                f"the corpus ran out of merges: {fillers:,} ids are fillers, "
                "which no text encodes to."
            )
        return ids

    def _files(self, learner: Learner, ids: Arrangement, measured: Json) -> dict[str, bytes]:
        """All files but the manifest. Adds the methods' last keys to `measured`."""
        plan, tokens = self.job.plan, learner.tokens
        merges = [(tokens[left], tokens[right]) for left, right, _ in learner.merges]
        document = plan.document(ids, merges)
        files = writing.tokenizer_files(plan, ids, document, self._failures.append)
        for method in self._methods:
            extras = method.extras(learner, ids, FinishedTokenizer(document))
            files |= extras.files
            measured |= extras.manifest
        return files


def _merge_kernels(resources: Resources) -> AbstractContextManager[None]:
    """They take as long to compile as all the others, so a spare core does that during counting."""
    if resources.threads > 1 and resources.memory >= TIGHT_BUDGET:
        return compiling_beside(compile_kernels)
    compile_kernels()
    return nullcontext()
