"""Reads, writes and checks a format by name. It gives the ids of tokenizer.json, or is refused."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from tok_train.formats import READ_ONLY, WRITABLE
from tok_train.formats.agreement import first_difference, within_caveats
from tok_train.formats.exactness import Loader, Note, OtherAlgorithm
from tok_train.formats.interface import Format, Reader
from tok_train.formats.parts import Hints, Parts
from tok_train.runtime.errors import Inexact, RecipeError, TokTrainError, library_errors
from tok_train.runtime.json_files import Json
from tok_train.runtime.scratch import Files
from tok_train.runtime.text import quoted
from tok_train.tokenizer.finished import FinishedTokenizer
from tok_train.tokenizer.folder import TokenizerFolder
from tok_train.tokenizer.hard_texts import probe_texts

# Enough to get past the special tokens that a tekken.json may list first.
_HEAD_BYTES = 1024**2


def _imported(name: str) -> Any:
    return import_module(f"tok_train.formats.{name.replace('-', '_')}_format").FORMAT


FORMATS: dict[str, Format] = {name: _imported(name) for name in WRITABLE}


def readers() -> dict[str, Reader]:
    """Every format, in the order in which a folder is searched for them."""
    return {name: _imported(name) for name in READ_ONLY} | FORMATS


def format_of(path: Path) -> str | None:
    """The format of a file, by its content. None for a tokenizer.json, or for no tokenizer."""
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    return next((name for name, reader in readers().items() if reader.recognizes(head)), None)


def formats_in(files: Files) -> list[str]:
    """The names of the formats that a folder holds beside its tokenizer.json."""
    return [name for name, one in FORMATS.items() if one.is_in(files)]


def tokenizer_files_in(folder: Path) -> list[Path]:
    """One file for each tokenizer of these formats in `folder`, whatever the files are called."""
    formats = {path: format_of(path) for path in sorted(folder.iterdir()) if path.is_file()}
    # Any JSON object of numbers looks like a vocab.json, so only the file of merges counts.
    return [
        path
        for path, name in formats.items()
        if name and (name, path.suffix) != ("vocab-merges", ".json")
    ]


def read_format(
    name: str, path: Path, hints: Hints, inexact: bool
) -> tuple[Parts, FinishedTokenizer]:
    """Read a tokenizer that gives the ids of the format's own loader, or raise the reason.

    With `inexact`, the closest tokenizer will do, and a warning says where it differs.
    """

    def unreadable(reason: str) -> TokTrainError:
        return TokTrainError(
            f"it starts like a {name} file, but cannot be read as one ({reason}). Fetch it again."
        )

    try:
        with library_errors(unreadable):
            parts = readers()[name].read(path, hints)
            if hints.original:
                parts.restore(hints.original, keeps_split=hints.split is not None)
            parts.follow(hints)
            tokenizer = parts.tokenizer()
            _ = tokenizer.loaded
        if reasons := "; ".join(parts.differences):
            if not inexact:
                raise Inexact(
                    f"{reasons}. `tok-train import --inexact` writes the closest tokenizer; with "
                    "that flag, `show`, `eval`, `audit` and `diff` use it"
                )
            parts.warnings.append(f"the closest tokenizer is used, which is not exact: {reasons}.")
    except OtherAlgorithm as algorithm:
        raise TokTrainError(f"{path} is a {algorithm} tokenizer; this works on BPE only.") from None
    except Inexact as reason:
        raise TokTrainError(
            f"{path}: this {name} file cannot be imported exactly: {reason}."
        ) from None
    except TokTrainError as error:
        raise type(error)(f"{path}: {error}") from None
    return parts, tokenizer


class Caveats(NamedTuple):
    # Why the format gives other ids for some text; and what else its user must know.
    differences: list[str]
    notes: list[str]


def check_format(name: str, tokenizer: FinishedTokenizer, config: Json) -> Caveats:
    """Refuse a format that cannot hold this tokenizer, or return its caveats."""
    with _refusing(name):
        caveats = FORMATS[name].check(tokenizer, config)
    return Caveats(
        [f"{name} gives other ids, since {one}." for one in caveats if not isinstance(one, Note)],
        [f"{name}: {one}." for one in caveats if isinstance(one, Note)],
    )


def render_format(name: str, folder: TokenizerFolder) -> dict[str, bytes]:
    """The files of a format. The gate then compares them in their loader."""
    with _refusing(name):
        FORMATS[name].check(folder.tokenizer, folder.format_config)
        return FORMATS[name].render(folder.tokenizer, folder.format_config, folder.title)


def try_loader(
    name: str, files: Files, tokenizer: FinishedTokenizer, texts: Iterable[str] | None = ()
) -> Loader:
    """The format's loader. Raises Inexact if it differs from `tokenizer`, RecipeError if absent.

    `texts` are encoded beside the built-in ones. With None, only the tokens are compared.
    """
    with library_errors(lambda reason: Inexact(f"its loader fails: {reason}")):
        loader = FORMATS[name].load(files, tokenizer)
        if texts is None:
            return loader
        texts = [*probe_texts(tokenizer), *texts]
        if not FORMATS[name].has_whole_pipeline:
            tokenizer, texts = within_caveats(tokenizer, texts)
        if FORMATS[name].has_external_loader:
            texts = ["\n".join(texts)]  # The program starts again for each text.
        if found := first_difference(loader, tokenizer, texts):
            raise Inexact(*found)
    return loader


@contextmanager
def _refusing(name: str) -> Iterator[None]:
    if name not in FORMATS:
        raise RecipeError(f"unknown format {quoted(name)}. Choose from {', '.join(FORMATS)}.")
    try:
        with library_errors(lambda reason: Inexact(f"it cannot be written: {reason}")):
            yield
    except Inexact as reason:
        raise TokTrainError(f"the {name} format would not be exact: {reason}.") from None
