"""The arguments that several commands share: their types, and what `help` says of them."""

import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Protocol

from pydantic import GetPydanticSchema
from pydantic_core.core_schema import no_info_plain_validator_function
from tokenizers import Tokenizer
from typing_extensions import TypedDict  # pydantic needs this one before Python 3.12.

from tok_train.recipe import loading
from tok_train.recipe.section import Count, Text
from tok_train.recipe.source import Documents
from tok_train.runtime.sizes import parse_size
from tok_train.tokenizer.folder import TokenizerFolder
from tok_train.transport import local_path


def _checked_by(check: Callable[[Any], Any]) -> GetPydanticSchema:
    return GetPydanticSchema(lambda *_: no_info_plain_validator_function(check))


def _as_path(value: object) -> Path:
    if not isinstance(value, str | os.PathLike):
        raise ValueError("should be a path")
    return local_path(value)


def _as_size(value: Any) -> Any:
    with suppress(ValueError):
        if value is None or (type(value := parse_size(value)) is int and value > 0):
            return value
    raise ValueError("this is not a size above zero; write it like 500MB, 2GB or 1.5GiB")


class _OfTransformers(Protocol):
    @property
    def backend_tokenizer(self) -> Any: ...


class TrainingResult(Protocol):
    """A `Result`, which cannot be imported from here."""

    @property
    def folder(self) -> TokenizerFolder: ...


# For a value that is checked where it is opened. pydantic would copy it, or use up an iterator.
AS_GIVEN = _checked_by(lambda value: value)

PathLike = Annotated[str | os.PathLike[str], _checked_by(_as_path)]
RecipeLike = Annotated[loading.RecipeLike, AS_GIVEN]
TokenizerLike = Annotated[
    str | os.PathLike[str] | Tokenizer | _OfTransformers | TrainingResult, AS_GIVEN
]
Tokenizers = Annotated[
    TokenizerLike | Iterable[TokenizerLike] | Mapping[str, TokenizerLike], AS_GIVEN
]
CorpusLike = Annotated[str | os.PathLike[str] | Mapping[str, Any] | Iterable[Any], AS_GIVEN]


class Options(TypedDict, total=False):
    """quiet: Print warnings only, without notes or progress bars."""

    quiet: bool


class WritingOptions(Options, total=False):
    """force: Replace an existing output."""

    force: bool


class ThreadOptions(Options, total=False):
    """threads: By default, the cores that the process may use. The result does not depend on it."""

    threads: Count


class TrainingOptions(WritingOptions, ThreadOptions, total=False):
    """memory: A budget for the whole process, in bytes or like "8GB". By default, what is free.
    scheduler: The address of a Dask cluster to count on.
    """

    memory: Annotated[int | str | None, _checked_by(_as_size)]
    scheduler: str | None


class SourceOptions(ThreadOptions, total=False):
    """field, documents, limit: The source keys of those names, for each source that lacks them."""

    field: Text | list[Text] | None
    documents: Documents | None
    limit: Annotated[int | str | None, _checked_by(_as_size)]


class MeasuringOptions(SourceOptions, total=False):
    """recipe: Also read the sources of this recipe, with their keys."""

    recipe: RecipeLike | None


class ComparisonOptions(SourceOptions, total=False):
    """parallel: A folder with the same sentences in several languages, as NAME.txt files;
        or a dict with each language's lines.
    fit: Text to fit a bigram model on, in the forms of a corpus, for bigram bits per byte.
    model_size, hidden_size: A model's parameters without the embeddings, such as "1B", and its
        width, for the cost of each tokenizer.
    html: Also write a page of charts to this file.
    details: Print every figure for each corpus.
    """

    parallel: Annotated[str | os.PathLike[str] | Mapping[str, Iterable[str]] | None, AS_GIVEN]
    fit: CorpusLike | None
    model_size: float | str | None
    hidden_size: Count | None
    html: PathLike | None
    details: bool
