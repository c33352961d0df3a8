"""Plain BPE: count the words, then merge the commonest pair again and again."""

from tok_train.methods.learner.learner import Learner
from tok_train.methods.learner.passes import describe_sources, first_pass
from tok_train.methods.method import Method
from tok_train.planning.job import Job
from tok_train.recipe.origin import Origin
from tok_train.recipe.schema import Recipe
from tok_train.runtime.json_files import Json
from tok_train.runtime.resources import Resources


class Plain(Method):
    @classmethod
    def for_recipe(cls, recipe: Recipe, origin: Origin) -> Method:
        return cls()

    def learn(self, job: Job, learner: Learner, resources: Resources) -> Json:
        if any(source.ratio for source in job.inputs.sources):
            job.reporter.warn("only `parity` uses a source's `ratio`. Add `parity: {}` to use it.")
        with first_pass(job, resources) as counted:
            learner.learn(counted)
        return {"sources": describe_sources(counted)}
