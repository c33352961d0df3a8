"""`dataset:` sources. The `datasets` library finds their files and knows their formats."""

from collections.abc import Iterator
from dataclasses import dataclass

from tok_train.corpus.batch import Chunk
from tok_train.corpus.context import ReadContext
from tok_train.recipe.source import Source
from tok_train.runtime.errors import RecipeError, TokTrainError, reason


@dataclass(frozen=True)
class DatasetReader:
    source: Source
    # A Hub id or an absolute path.
    location: str

    def chunks(self, context: ReadContext) -> Iterator[Chunk]:
        from tok_train.corpus.sources.dataset_streams import (
            DatasetStreams,  # `datasets` is slow to import.
        )

        try:
            streams = DatasetStreams(self.source, self.location)
            yield from streams.chunks(choose_split(list(streams.splits), self.source), context)
        except TokTrainError:
            raise
        except Exception as error:
            cause = str(error).strip() or reason(error)
            raise TokTrainError(
                f"{self.source.label}: `datasets` cannot read it: {cause}\n"
                "Check the name, `config` and `revision`, or read its files with `path:`."
            ) from None


def choose_split(splits: list[str], source: Source) -> str:
    """The split that the source names, or else the only one, or else `train`."""
    split = source.split or (splits[0] if len(splits) == 1 else "train")
    if split not in splits:
        raise RecipeError(
            f"{source.label} has no split {split!r}. Set `split:` to one of {', '.join(splits)}."
        )
    return split
