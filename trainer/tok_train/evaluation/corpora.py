"""The texts of a named corpus, in groups of bounded size."""

from collections.abc import Iterator
from dataclasses import dataclass

from tok_train.corpus.batch import SourcePlan
from tok_train.runtime.reporting import Reporter

# Enough to keep a few cores busy. `tokenizers` needs some hundred bytes for each byte it encodes.
_GROUP_CHARACTERS = 3_000_000
_GROUP_TEXTS = 20_000


class Continuation(str):
    """A piece of a long document, other than its first."""


@dataclass(frozen=True)
class Corpus:
    name: str
    plan: SourcePlan

    def groups(self, reporter: Reporter) -> Iterator[list[str]]:
        """Read the corpus once."""
        group: list[str] = []
        size = 0
        for batch in self.plan.read(self.name, reporter):
            for index, text in enumerate(batch.texts()):
                if text:
                    group.append(Continuation(text) if index in batch.continuations else text)
                    size += len(text)
                if size >= _GROUP_CHARACTERS or len(group) >= _GROUP_TEXTS:
                    yield group
                    group, size = [], 0
        if group:
            yield group
