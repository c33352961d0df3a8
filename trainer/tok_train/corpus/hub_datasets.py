"""`dataset:` sources, streamed through the `datasets` library."""

from collections.abc import Iterator
from dataclasses import dataclass

from tok_train.corpus.batch import Chunk
from tok_train.corpus.damage import reason
from tok_train.corpus.iterables import IterableReader
from tok_train.recipe.source import Source
from tok_train.runtime.errors import RecipeError, TokTrainError


@dataclass(frozen=True)
class DatasetReader:
    source: Source
    # A Hub id or an absolute path.
    location: str

    def chunks(self) -> Iterator[Chunk]:
        source = self.source
        try:
            import datasets

            splits = datasets.load_dataset(
                self.location, source.config, revision=source.revision, streaming=True
            )
            dataset = splits[choose_split(list(splits), source)]
            yield from IterableReader(source, dataset, source.label).chunks()
        except TokTrainError:
            raise
        except Exception as error:
            cause = str(error).strip() or reason(error)
            raise TokTrainError(
                f"{source.label}: `datasets` cannot read it: {cause}\n"
                "Check the name, `config` and `revision`, or read its files with `path:`."
            ) from error


def choose_split(splits: list[str], source: Source) -> str:
    split = source.split or (splits[0] if len(splits) == 1 else "train")
    if split not in splits:
        raise RecipeError(
            f"{source.label} has no split {split!r}. Set `split:` to one of {', '.join(splits)}."
        )
    return split
