"""The interface that every training method implements."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field

from tok_train.methods.learner.learner import Learner
from tok_train.planning.job import Job
from tok_train.planning.layout import Arrangement
from tok_train.planning.starting_point import StartingPoint
from tok_train.recipe.origin import Origin
from tok_train.recipe.schema import Recipe
from tok_train.runtime.json_files import Json
from tok_train.runtime.resources import Resources
from tok_train.tokenizer.finished import FinishedTokenizer


@dataclass
class Extras:
    """What a method adds to the output folder: files by name, and keys of the manifest."""

    files: dict[str, bytes] = field(default_factory=dict)
    manifest: Json = field(default_factory=dict)


class Method(ABC):
    """One way to learn merges. A run calls each step below on all its methods, in this order.

    A step that finds a fault in the recipe raises KeyProblem, and the run adds the file and line.
    """

    @classmethod
    @abstractmethod
    def for_recipe(cls, recipe: Recipe, origin: Origin) -> "Method | None":
        """The method with its settings, or None if the recipe does not ask for it."""

    def adjust(self, start: StartingPoint) -> StartingPoint:
        """Change the pipeline, or bring tokens and merges to start from."""
        return start

    def prepare(self, job: Job) -> None:  # noqa: B027
        """Refuse or warn before any text is read, and find the files that the method needs."""

    @abstractmethod
    def learn(self, job: Job, learner: Learner, resources: Resources) -> Json:
        """Add merges to `learner`. Returns keys for the manifest."""

    def extras(self, learner: Learner, ids: Arrangement, result: FinishedTokenizer) -> Extras:
        """What can be said only once every token has its id."""
        return Extras()
