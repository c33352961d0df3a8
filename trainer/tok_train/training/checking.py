"""`check`: what a run would do, without doing it."""

from collections.abc import Iterator
from itertools import groupby
from typing import Unpack

from tok_train.api.command import command
from tok_train.api.options import Options, RecipeLike
from tok_train.corpus.batch import ReadStats
from tok_train.corpus.context import ReadContext
from tok_train.counting.inputs import Inputs
from tok_train.planning.plan import Plan
from tok_train.planning.review import review_corpus
from tok_train.recipe.loading import load_recipe
from tok_train.recipe.settings import Settings
from tok_train.runtime.reporting import Reporter
from tok_train.splitting.fast import splitting_path
from tok_train.training.results import CheckResult, FoundFile, FoundSource, IdBlock, Splitter
from tok_train.training.run import Run


@command
def check(
    reporter: Reporter,
    recipe: RecipeLike,
    *,
    set: Settings | None = None,
    **options: Unpack[Options],
) -> CheckResult:
    """Validate a recipe without training, and return its id layout, files and warnings.

    It reads the start of a few local files, and runs no generator. A recipe that would not train
    raises RecipeError. The arguments are those of `train`.
    """
    job = Run(load_recipe(recipe, set), reporter, is_only_checked=True).job
    plan = job.plan
    read = review_corpus(plan, job.inputs, ReadContext.of(reporter))
    paths = [splitting_path(plan.learning)]
    if plan.start.reads_text_twice:
        paths.append(splitting_path(plan.exported))
    path = min(paths, key=lambda one: one.compiled)
    return CheckResult(
        name=str(plan.recipe.name),
        vocab_size=plan.layout.size,
        if_short=plan.recipe.if_short,
        layout=list(_blocks(plan)),
        sources=list(_sources(job.inputs, read)),
        splitter=Splitter("compiled" if path.compiled else "tokenizers", path.reason, path.message),
    )


def _blocks(plan: Plan) -> Iterator[IdBlock]:
    ids = plan.layout.preview(plan.alphabet if plan.byte_level else [])
    end = 0
    for kind, group in groupby(ids.kinds):
        first, end = end, end + sum(1 for _ in group)
        if kind == "filler":
            kind = "learned" if plan.byte_level else "alphabet, then learned"
            yield IdBlock(kind, first, end - 1, [])
        else:
            yield IdBlock(kind, first, end - 1, ids.tokens[first:end])


def _sources(inputs: Inputs, read: dict[int, ReadStats]) -> Iterator[FoundSource]:
    numbers = {inputs.sources[number].entry: number for number in inputs.text_sources}
    for entry, given in enumerate(inputs.given):
        keys, fields, left_out = given.keys, [], {}
        if keys.counts and inputs.saved:
            files = [one.file for one in inputs.saved.files if entry in one.named_by]
        else:
            source = inputs.text_sources[numbers[entry]]
            files = [] if keys.path == "-" else list(source.files)
            left_out = {reason: len(names) for reason, names in sorted(source.left_out.items())}
            fields = read[numbers[entry]].fields
        found = [FoundFile(file.name, file.size or 0) for file in files]
        yield FoundSource(given.label, keys.kind, found, fields, keys.name, keys.limit, left_out)
