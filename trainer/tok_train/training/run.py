"""A run from end to end: prepare, count, learn, lay out the ids, write."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, Unpack

from tok_train.api.command import command
from tok_train.api.options import CorpusLike, PathLike, RecipeLike, TrainingOptions
from tok_train.corpus.context import ReadContext
from tok_train.corpus.sources.arguments import refuse_splits_and_columns, resolve_corpus
from tok_train.counting.corpus_count import counting
from tok_train.counting.scheduling.checkpoint import digest
from tok_train.counting.scheduling.division import Shard
from tok_train.counting.shared import counting_key
from tok_train.formats.registry import FORMATS, render_format
from tok_train.methods.learner.vocabulary import Vocabulary
from tok_train.methods.method import Job
from tok_train.methods.registry import methods_for
from tok_train.planning.layout import Arrangement
from tok_train.planning.plan import Plan
from tok_train.planning.review import pass_gate, review_corpus, review_recipe
from tok_train.planning.starting_point import StartingPoint
from tok_train.recipe.loading import LoadedRecipe, load_recipe
from tok_train.recipe.settings import Settings
from tok_train.runtime.budget import Allowance, OverBudget
from tok_train.runtime.errors import KeyProblem, RecipeError, TokTrainError
from tok_train.runtime.json_files import Json
from tok_train.runtime.machine import release_memory
from tok_train.runtime.reporting import Reporter
from tok_train.runtime.resources import Resources
from tok_train.runtime.versions import library_versions
from tok_train.storage.output_folder import (
    OutputFolder,
    claim_folder,
    refuse_to_overwrite,
    unchanged_outputs,
    workspace,
)
from tok_train.tokenizer.chat import templates_in
from tok_train.tokenizer.file_names import (
    ADDED_TOKENS,
    CONFIG,
    GENERATION_CONFIG,
    MANIFEST,
    MODEL_CARD,
    TEMPLATE,
    TOKENIZER,
)
from tok_train.tokenizer.folder import TokenizerFolder
from tok_train.training.first_pass import first_pass
from tok_train.training.provenance import provenance
from tok_train.training.results import CountResult, Result
from tok_train.verification.gate import Refusal

# Disk space for the standard files, for each id.
_FILE_BYTES_PER_ID = 60
# Measured bytes of memory, to build the files and load the tokenizer. Extra formats need more.
_MEMORY_PER_ID = 1300
_FORMATS_MEMORY_PER_ID = 1100
_MEMORY_PER_CHARACTER = 15

# The review skips a file that needs more. Counting then opens it, and can advise a budget.
_REVIEW_MEMORY = 64 << 20


@command
def train(
    reporter: Reporter,
    recipe: RecipeLike,
    corpus: CorpusLike | None = None,
    output: PathLike | None = None,
    *,
    set: Settings | None = None,
    **options: Unpack[TrainingOptions],
) -> Result:
    """Train the tokenizer that a recipe describes.

    Args:
        recipe: The path of a YAML recipe, a dict of its keys, or a `Recipe`.
        corpus: In place of the recipe's sources: an iterable of strings, a path, a dict of a
            source's keys, a dict of those by name, or a list of sources, where `texts` can stand
            for `path`: `[{"texts": rows, "share": 0.3}, {"path": "data/"}]`.
        output: The folder to write, by default `output.dir`. With neither, nothing is written.
        set: Changes to the recipe: `{"model.min_frequency": 2}`, or texts like "vocab_size=300".

    Raises:
        RecipeError: The recipe or an argument is wrong.
        TokTrainError: The work failed.
    """
    loaded = load_recipe(recipe, set)
    folder = loaded.output if output is None else Path(output)
    return Run(loaded, reporter, corpus, folder).train(options)


@command
def count(
    reporter: Reporter,
    recipe: RecipeLike,
    output: PathLike,
    *,
    corpus: CorpusLike | None = None,
    set: Settings | None = None,
    shard: str = "0/1",
    **options: Unpack[TrainingOptions],
) -> CountResult:
    """Count a recipe's words into a file, for `counts:` sources to train from.

    Args:
        output: The Parquet file to write.
        shard: "I/N" counts part I of N, counting from 0.

    The other arguments, and the errors, are those of `train`.
    """
    run = Run(load_recipe(recipe, set), reporter, corpus)
    job, part, path = run.job, Shard.parse(shard), Path(output)
    if (target := path.resolve()).is_dir():
        raise RecipeError(f"{path} is a folder. Give -o a file name, such as counts.parquet.")
    refuse_to_overwrite([target], run.input_paths())
    if target.exists() and not options["force"]:
        raise RecipeError(f"{path} exists already. Add --force, or use another -o.")
    if options["scheduler"] and part.of > 1:
        raise RecipeError("a cluster divides the work itself. Give --scheduler or --shard.")
    with workspace(target) as scratch:
        resources = Resources.of(options, scratch, reporter)
        with counting(job.inputs, job.plan.learning, resources, part, to_save=True) as counted:
            return CountResult(path, counted.save(target), counted.describe_sources())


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
            if recipe.holdout and not any(one.keys.get("holdout") for one in self._inputs.sources):
                raise KeyProblem(
                    ("holdout",),
                    "counts stay as they were counted, and these hold nothing out. Count the text "
                    "with this key, or remove it.",
                )

    def input_paths(self) -> Iterator[Path | None]:
        """The local files that the run reads, which no output may replace."""
        inputs = (one for method in self._methods for _, one in method.input_files())
        files = [one for one in inputs if not isinstance(one, bytes)]
        files += (file for source in self._inputs.text_sources.values() for file in source.files)
        files += (one.file for one in self._inputs.saved.files) if self._inputs.saved else ()
        origin = self.job.plan.origin
        yield from (origin.path, origin.paths.get(("output", "chat_template")))
        yield from (file if isinstance(file, Path) else Path(file.location) for file in files)

    def train(self, options: TrainingOptions) -> Result:
        job, plan = self.job, self.job.plan
        with (
            job.reporter.phase("writing"),
            self._destination(options["force"]) as (target, scratch),
            plan.origin.locating(),
        ):
            resources = Resources.of(options, scratch, job.reporter)
            with suppress(OverBudget), job.reporter.phase("preparing"):
                context = ReadContext.of(job.reporter, Allowance(_REVIEW_MEMORY))
                review_corpus(plan, self._inputs, context)
            keys = provenance(job, self._methods)
            vocabulary = Vocabulary.at_start(plan)
            has_formats = bool(plan.recipe.output.formats or plan.recipe.output.model_card)
            needed = plan.layout.size * (_MEMORY_PER_ID + _FORMATS_MEMORY_PER_ID * has_formats)
            resources.budget.require(needed, "to write a vocabulary of this size")
            # The gate is inside the passes, so that they keep their counts if it refuses.
            with job.reporter.phase("counting"), ExitStack() as passes:
                counted = passes.enter_context(first_pass(job, resources))
                keys["sources"] = counted.describe_sources()
                for method in self._methods:
                    counted = passes.enter_context(method.count(job, counted))
                    with job.reporter.phase("merging"):
                        vocabulary = method.learn(vocabulary, counted)
                release_memory()
                with job.reporter.phase("writing"):
                    ids = self._lay_out(vocabulary, resources)
                    folder, summary = self._folder(vocabulary, ids, keys)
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

    @contextmanager
    def _destination(self, force: bool) -> Iterator[tuple[OutputFolder | None, Path]]:
        """The output folder, if there is one, and a place for spilled counts."""
        if self.job.output is None:
            with tempfile.TemporaryDirectory(prefix="tok-train-") as scratch:
                yield None, Path(scratch)
        else:
            room = _FILE_BYTES_PER_ID * self.job.plan.layout.size
            with claim_folder(self.job.output, force, room, self.job.reporter) as folder:
                self._require_replaceable(folder)
                yield folder, folder.workspace

    def _require_replaceable(self, folder: OutputFolder) -> None:
        """Refuse before training to replace an input, or to leave a stale file."""
        plan = self.job.plan
        extra = [file for name in plan.recipe.output.formats for file in FORMATS[name].files]
        extra += [MODEL_CARD] if plan.recipe.output.model_card else []
        # `save_pretrained` moves the template to its own file, which is harmless while it agrees.
        template = templates_in(plan.config(plan.outline)).get("default")
        harmless = {} if template is None else {TEMPLATE: template.encode()}
        names = [TOKENIZER, CONFIG, ADDED_TOKENS, *extra]
        lost = {*names, MANIFEST, GENERATION_CONFIG, *unchanged_outputs(folder.path)}
        refuse_to_overwrite([folder.path / name for name in lost], self.input_paths())
        folder.require_replaceable(names, harmless)

    def _lay_out(self, vocabulary: Vocabulary, resources: Resources) -> Arrangement:
        resources.budget.require(
            _MEMORY_PER_CHARACTER * sum(map(len, vocabulary.tokens)),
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
        name = str(recipe.name)
        folder = TokenizerFolder.of(name, tokenizer, plan.config(tokenizer)).with_stop_tokens()
        if base := plan.start.folder:  # These come last, as GGUF has room for only three.
            folder = folder.with_stops_of(base)
        for kind in recipe.output.formats:
            try:
                folder = folder.with_files(render_format(kind, folder))
            except TokTrainError as error:
                raise Refusal([str(error)], f"Take {kind} out of `output.formats`.") from None
            release_memory()
        keys = {"name": name, "allow": recipe.allow, "recipe": recipe.resolved()} | measured
        keys["bytes_per_token"] = round(vocabulary.bytes_per_token, 3)
        summary: list[str] = []
        for method in self._methods:
            extras = method.extras(vocabulary, ids, tokenizer)
            folder = folder.with_files(extras.files)
            keys |= extras.manifest
            summary += extras.summary
        folder = folder.with_manifest(keys, plan.free_slots, folder.files, recipe.output.model_card)
        return pass_gate(plan, folder, self.job.reporter), summary
