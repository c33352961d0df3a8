"""The extra formats. Each gives the ids of tokenizer.json, or is refused with the reason."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Protocol

from tok_train.formats import (
    gguf_format,
    sentencepiece_format,
    tiktoken_format,
    vocab_merges_format,
)
from tok_train.formats.agreement import require_agreement
from tok_train.formats.exactness import Encoder, Inexact
from tok_train.runtime.errors import RecipeError, TokTrainError, library_errors
from tok_train.runtime.json_files import Json
from tok_train.runtime.text import quoted
from tok_train.tokenizer.finished import Vocabulary


class Format(Protocol):
    """A module that writes one format. Its functions raise Inexact."""

    @property
    def FILES(self) -> tuple[str, ...]: ...

    def check(self, vocabulary: Vocabulary) -> list[str]: ...

    def render(self, vocabulary: Vocabulary, config: Json, title: str) -> dict[str, bytes]: ...

    def load(self, folder: Path, vocabulary: Vocabulary) -> Encoder: ...


FORMATS: dict[str, Format] = {
    "tiktoken": tiktoken_format,
    "sentencepiece": sentencepiece_format,
    "gguf": gguf_format,
    "vocab-merges": vocab_merges_format,
}


def check_format(name: str, document: Json) -> list[str]:
    """Refuse a format that cannot be exact, or return what its user must make up for.

    The document needs no merges, so a recipe can be refused before training.
    """
    with _refusing(name):
        return [f"{name}: {caveat}." for caveat in FORMATS[name].check(Vocabulary(document))]


def render_format(name: str, document: Json, config: Json, title: str) -> dict[str, bytes]:
    """The files of a format, tried in its own loader if that is a Python package."""
    vocabulary = Vocabulary(document)
    with _refusing(name):
        FORMATS[name].check(vocabulary)
        files = FORMATS[name].render(vocabulary, config, title)
        if name != "gguf":
            with TemporaryDirectory() as scratch:
                for file_name, content in files.items():
                    Path(scratch, file_name).write_bytes(content)
                try_loader(name, Path(scratch), vocabulary)
    return files


def try_loader(
    name: str, folder: Path, vocabulary: Vocabulary, texts: Iterable[str] | None = ()
) -> None:
    """Raise Inexact if the files differ from `vocabulary`, RecipeError if there is no loader.

    `texts` are encoded beside the built-in ones. With None, only the tokens are compared.
    """
    with library_errors(lambda reason: Inexact(f"its loader fails: {reason}")):
        encoder = FORMATS[name].load(folder, vocabulary)
        if texts is not None:
            require_agreement(name, encoder, vocabulary, texts)


@contextmanager
def _refusing(name: str) -> Iterator[None]:
    if name not in FORMATS:
        raise RecipeError(f"{quoted(name)} is no format. Choose from {', '.join(FORMATS)}.")
    try:
        yield
    except Inexact as reason:
        raise TokTrainError(f"the {name} format would not be exact: {reason}.") from None
