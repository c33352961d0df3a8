"""The interface of a training method. Its default steps are plain BPE."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from tok_train.corpus.sources.arguments import GivenSource
from tok_train.counting.corpus_count import counting
from tok_train.counting.counted import Counted
from tok_train.counting.inputs import Inputs, find_inputs
from tok_train.methods.learner.learner import learn_merges
from tok_train.methods.learner.vocabulary import Vocabulary
from tok_train.planning.layout import Arrangement
from tok_train.planning.plan import Plan
from tok_train.planning.starting_point import StartingPoint
from tok_train.runtime.errors import Key
from tok_train.runtime.json_files import Json
from tok_train.runtime.reporting import Reporter
from tok_train.tokenizer.finished import FinishedTokenizer
from tok_train.transport import StoredFile

# A file, or the content of an object that Python gave in place of one.
Input = Path | StoredFile | bytes


@dataclass
class Job:
    """A plan together with its corpus: all that a training method works from."""

    plan: Plan
    reporter: Reporter
    given: list[GivenSource]
    # The folder for the tokenizer. With None, nothing may be left on disk.
    output: Path | None = None
    # True for `check`, which does not contact the Hub for a dataset's files.
    is_only_checked: bool = False
    # Counts a pass over the corpus. A sweep puts in a function that reuses earlier counts.
    counting: Callable[..., AbstractContextManager[Counted]] = counting

    @cached_property
    def inputs(self) -> Inputs:
        """The corpus, found and checked but not read."""
        temperature = self.plan.recipe.mixing.temperature
        return find_inputs(
            self.given, self.plan.learning, self.reporter, temperature, not self.is_only_checked
        )


@dataclass
class Extras:
    """What a method adds to a run's output: files by name, and keys of the manifest."""

    files: dict[str, bytes] = field(default_factory=dict)
    manifest: Json = field(default_factory=dict)
    # Paragraphs for the run's summary.
    summary: list[str] = field(default_factory=list)


class Method:
    """One way to learn merges. A run calls the steps below in this order.

    A step returns what it made, and changes none of its arguments. A step that finds a fault in the
    recipe raises KeyProblem, and the run adds the file and line.
    """

    def adjust(self, start: StartingPoint) -> StartingPoint:
        """Change the pipeline, or bring tokens and merges to start from."""
        return start

    def prepare(self, job: Job) -> None:
        """Refuse or warn before any text is read, and find the files that the method needs."""

    def input_files(self) -> Sequence[tuple[Key, Input]]:
        """What the method reads beside the corpus, by key, for the manifest."""
        return ()

    def count(self, job: Job, earlier: Counted) -> AbstractContextManager[Counted]:
        """The word counts to learn from. By default, those of the method before."""
        return nullcontext(earlier)

    def learn(self, vocabulary: Vocabulary, counted: Counted) -> Vocabulary:
        """Continue from the method before. By default, merge the commonest pair again and again."""
        return learn_merges(vocabulary, counted)

    def extras(self, vocabulary: Vocabulary, ids: Arrangement, result: FinishedTokenizer) -> Extras:
        """What the method has to tell, once the ids are final."""
        return Extras()
