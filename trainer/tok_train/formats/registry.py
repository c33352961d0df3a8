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
from tok_train.formats.exactness import Inexact, Loader
from tok_train.runtime.errors import RecipeError, TokTrainError, library_errors
from tok_train.runtime.json_files import Json
from tok_train.runtime.text import quoted
from tok_train.tokenizer.finished import FinishedTokenizer


class Format(Protocol):
    """A module that writes one format. Its functions raise Inexact."""

    @property
    def FILES(self) -> tuple[str, ...]: ...

    def check(self, tokenizer: FinishedTokenizer, config: Json) -> list[str]:
        """Refuse what the format cannot express; return what its user must make up for."""

    def render(self, tokenizer: FinishedTokenizer, config: Json, title: str) -> dict[str, bytes]:
        """The content of each of FILES."""

    def load(self, folder: Path, tokenizer: FinishedTokenizer) -> Loader:
        """Open the files in the format's own library, and compare their tokens."""


FORMATS: dict[str, Format] = {
    "tiktoken": tiktoken_format,
    "sentencepiece": sentencepiece_format,
    "gguf": gguf_format,
    "vocab-merges": vocab_merges_format,
}


def check_format(name: str, tokenizer: FinishedTokenizer, config: Json) -> list[str]:
    """Refuse a format that cannot be exact, or return what its user must make up for.

    The tokenizer needs no merges, so a recipe can be refused before training.
    """
    with _refusing(name):
        return [f"{name}: {caveat}." for caveat in FORMATS[name].check(tokenizer, config)]


def render_format(
    name: str, tokenizer: FinishedTokenizer, config: Json, title: str
) -> dict[str, bytes]:
    """The files of a format, tried in its own loader if that is a Python package.

    Args:
        name: A key of FORMATS.
        tokenizer: What to write.
        config: Its tokenizer_config.json, for the roles and chat templates.
        title: Its name, for formats that store one.
    """
    with _refusing(name):
        FORMATS[name].check(tokenizer, config)
        files = FORMATS[name].render(tokenizer, config, title)
        if name != "gguf":
            with TemporaryDirectory() as scratch:
                for file_name, content in files.items():
                    Path(scratch, file_name).write_bytes(content)
                try_loader(name, Path(scratch), tokenizer)
    return files


def try_loader(
    name: str, folder: Path, tokenizer: FinishedTokenizer, texts: Iterable[str] | None = ()
) -> None:
    """Raise Inexact if the files differ from `tokenizer`, RecipeError if there is no loader.

    `texts` are encoded beside the built-in ones. With None, only the tokens are compared.
    """
    with library_errors(lambda reason: Inexact(f"its loader fails: {reason}")):
        loader = FORMATS[name].load(folder, tokenizer)
        if texts is not None:
            require_agreement(name, loader, tokenizer, texts)


@contextmanager
def _refusing(name: str) -> Iterator[None]:
    if name not in FORMATS:
        raise RecipeError(f"unknown format {quoted(name)}. Choose from {', '.join(FORMATS)}.")
    try:
        with library_errors(lambda reason: Inexact(f"it cannot be written: {reason}")):
            yield
    except Inexact as reason:
        raise TokTrainError(f"the {name} format would not be exact: {reason}.") from None
