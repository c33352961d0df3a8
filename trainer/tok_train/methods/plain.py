"""Plain BPE: count the words, then merge the commonest pair again and again."""

from tok_train.counting.counted import Counted
from tok_train.methods.learner.learner import learn_merges
from tok_train.methods.learner.vocabulary import Learned, Vocabulary
from tok_train.methods.method import Method
from tok_train.planning.job import Job
from tok_train.runtime.resources import Resources


class Plain(Method):
    def learn(
        self, job: Job, vocabulary: Vocabulary, counted: Counted, resources: Resources
    ) -> Learned:
        return learn_merges(vocabulary, counted, resources)
