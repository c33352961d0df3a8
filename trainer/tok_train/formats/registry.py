"""The extra formats. Each gives the ids of tokenizer.json, or is refused with the reason."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Protocol

from tok_train.formats import (
    gguf_format,
    sentencepiece_format,
    tekken_format,
    tiktoken_format,
    vocab_merges_format,
)
from tok_train.formats.agreement import require_agreement
from tok_train.formats.exactness import Inexact, Loader, OtherAlgorithm, step_names
from tok_train.formats.parts import Hints, Original, Parts
from tok_train.runtime.errors import RecipeError, TokTrainError, library_errors
from tok_train.runtime.json_files import Json
from tok_train.runtime.text import quoted
from tok_train.tokenizer.finished import FinishedTokenizer


class Reader(Protocol):
    """A module that reads one format. Its functions raise Inexact."""

    @property
    def FILES(self) -> tuple[str, ...]:
        """The usual names of its files, the main one first."""

    def recognizes(self, head: bytes) -> bool:
        """Whether a file that starts with these bytes has this format."""

    def read(self, path: Path, hints: Hints) -> Parts:
        """The tokenizer in a file, checked against the format's own loader."""


class Format(Reader, Protocol):
    """A module that also writes its format."""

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
# In a folder that has several formats, the first is read.
READERS: dict[str, Reader] = {"tekken": tekken_format, **FORMATS}
# Enough to get past the special tokens that a tekken.json may list first.
_HEAD_BYTES = 1024**2


def format_of(path: Path) -> str | None:
    """The format of a file, by its content. None for a tokenizer.json, or for no tokenizer."""
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    return next((name for name, reader in READERS.items() if reader.recognizes(head)), None)


def read_format(name: str, path: Path, hints: Hints) -> tuple[Parts, FinishedTokenizer]:
    """Read a tokenizer that gives the ids of the format's own loader, or raise the reason.

    Args:
        name: A key of READERS.
        path: The file.
        hints: What the file does not hold.
    """
    try:
        with library_errors(lambda reason: TokTrainError(_unreadable(name, reason))):
            parts = READERS[name].read(path, hints)
            parts.follow(hints)
            tokenizer = parts.tokenizer()
            _ = tokenizer.loaded
            if hints.original:
                parts.warnings += _lost_steps(hints.original, tokenizer)
    except OtherAlgorithm as algorithm:
        raise TokTrainError(f"{path} is a {algorithm} tokenizer; this works on BPE only.") from None
    except Inexact as reason:
        raise TokTrainError(
            f"{path}: this {name} file cannot be imported exactly: {reason}."
        ) from None
    except TokTrainError as error:
        raise type(error)(f"{path}: {error}") from None
    return parts, tokenizer


def _lost_steps(original: Original, tokenizer: FinishedTokenizer) -> Iterator[str]:
    """An import follows the format's own loader, which leaves these steps to its user."""
    source = FinishedTokenizer(original.outline | {"model": tokenizer.model})
    kept = {step["type"] for step in tokenizer.normalizers}
    lost = []
    if steps := [step for step in source.normalizers if step["type"] not in kept]:
        lost.append(f"normalizer ({step_names(steps)})")
    if not tokenizer.pre_tokenizers and source.pre_tokenizers and source.pipeline.space_marker():
        lost.append("Metaspace rule for leading spaces")
    if source.framing != tokenizer.framing:
        lost.append("post-processor")
    if lost:
        yield (
            f"it lacks the {' and the '.join(lost)} of the tokenizer that it was exported from, so "
            "a text can get other ids than there. That tokenizer's own tokenizer.json is exact."
        )


def _unreadable(name: str, reason: str) -> str:
    return f"it starts like a {name} file, but cannot be read as one ({reason}). Fetch it again."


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
