"""All the sources of a run, found and checked, but not yet read."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from tok_train.corpus.batch import SourcePlan
from tok_train.corpus.sources.arguments import Given
from tok_train.corpus.sources.opening import plan_iterable, plan_source
from tok_train.counting.mixing import check_shares
from tok_train.recipe.origin import Origin
from tok_train.recipe.source import Source
from tok_train.recipe.yaml_reader import YamlDocument
from tok_train.runtime.errors import KeyProblem, RecipeError
from tok_train.runtime.reporting import Reporter
from tok_train.tokenizer.pipeline import Pipeline

if TYPE_CHECKING:
    from tok_train.counting.saved.sources import SavedCounts


@dataclass
class Inputs:
    sources: list[Source]
    # For the sources of text, by their number.
    plans: dict[int, SourcePlan]
    saved: "SavedCounts | None" = None
    # The recipe's `mixing.temperature`.
    temperature: float = 1


def find_inputs(given: Given, origin: Origin, pipeline: Pipeline, reporter: Reporter) -> Inputs:
    """Find each source's files, and check that saved counts were made by `pipeline`."""
    if not given.is_in_recipe:
        origin = Origin(None, YamlDocument())
    with origin.locating():
        return _found(given, origin, pipeline, reporter)


def _found(given: Given, origin: Origin, pipeline: Pipeline, reporter: Reporter) -> Inputs:
    sources = given.sources
    if not sources:
        raise KeyProblem(("corpus",), "this key is required. Name a file, a folder or a glob.")
    check_shares(sources)
    inputs, counts = Inputs(sources, {}), {}
    for number, source in enumerate(sources):
        key = ("corpus", number) if source.kind == "texts" else ("corpus", number, source.kind)
        if number in given.texts:
            inputs.plans[number] = plan_iterable(given.texts[number], source=source)
            continue
        if source.counts is not None:
            if not source.counts:
                raise KeyProblem(key, "name at least one count file.")
            counts[number] = (source, origin.folder(*key))
            continue
        if source.path == "-" and any(other.path == "-" for other in sources[:number]):
            raise KeyProblem(key, "stdin can be read only once. Use `weight` instead.")
        try:
            inputs.plans[number] = plan_source(source, origin.folder(*key), reporter)
        except RecipeError as error:
            raise KeyProblem(key, str(error)) from None
    if counts:
        from tok_train.counting.saved.sources import SavedCounts

        try:
            inputs.saved = SavedCounts(counts, pipeline, reporter)
        except RecipeError as error:
            raise KeyProblem(("corpus", min(counts), "counts"), str(error)) from None
    return inputs
