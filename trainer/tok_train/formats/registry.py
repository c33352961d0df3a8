"""Reads, writes and checks a format by name. It gives the ids of tokenizer.json, or is refused."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from tok_train.formats import READ_ONLY, WRITABLE, exactness, scored_tokens
from tok_train.formats.exactness import Loader, Note, OtherAlgorithm
from tok_train.formats.interface import Format, Reader
from tok_train.formats.parts import Hints
from tok_train.runtime.errors import Inexact, RecipeError, TokTrainError, library_errors
from tok_train.runtime.json_files import Json
from tok_train.runtime.scratch import Files
from tok_train.runtime.text import quoted
from tok_train.tokenizer.chat import templates_in
from tok_train.tokenizer.config import rewritten_config
from tok_train.tokenizer.finished import FinishedTokenizer
from tok_train.tokenizer.folder import TokenizerFolder, spare_slots
from tok_train.tokenizer.hard_texts import probe_texts, texts_with_added_tokens
from tok_train.tokenizer.pipeline import bare_tokenizer, joined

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


def read_format(
    name: str, path: Path, reference: str, hints: Hints, inexact: bool
) -> TokenizerFolder:
    """Read a tokenizer that gives the ids of the format's own loader, or raise the reason.

    `reference` is what the user called it. With `inexact`, the closest tokenizer will do, and a
    warning says where it differs.
    """

    def unreadable(reason: str) -> TokTrainError:
        return TokTrainError(
            f"it starts like a {name} file, but cannot be read as one ({reason}). Fetch it again."
        )

    try:
        with library_errors(unreadable):
            parts = readers()[name].read(path, hints)
            parts.follow(hints)
            tokenizer = parts.loaded()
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
    given = hints.config | {"chat_template": templates_in(hints.config) | parts.templates}
    return TokenizerFolder.of(
        reference,
        tokenizer,
        rewritten_config(tokenizer, parts.roles, spare_slots(tokenizer), given),
        source=path,
        format=name,
        differences=parts.differences,
        import_warnings=[f"{path.name}: {one}" for one in parts.warnings + hints.warnings],
    ).stopping_at(parts.stop_ids)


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
            tokenizer, texts = _within_caveats(tokenizer, texts)
        if FORMATS[name].has_external_loader:
            texts = ["\n".join(texts)]  # The program starts again for each text.
        if found := exactness.first_difference(loader, tokenizer, texts):
            raise Inexact(*found)
    return loader


def _within_caveats(
    tokenizer: FinishedTokenizer, texts: list[str]
) -> tuple[FinishedTokenizer, list[str]]:
    """Follow the usual caveats as a format's user would, so that its loader can be compared.

    The texts are normalized, and the tokenizer loses its normalizer. Texts are left out if they
    hold a token that the format is known to treat differently.
    """
    spaces = None if tokenizer.byte_level else scored_tokens.spaces_of(tokenizer)
    left_out = spaces.other_normalizers if spaces else tokenizer.normalizers
    if left_out:
        normalizer = bare_tokenizer(normalizer=joined("normalizer", left_out)).normalizer
        texts = [normalizer.normalize_str(text) for text in texts]
    avoided = exactness.stripping_tokens(tokenizer)
    if spaces:
        avoided += tokenizer.specials
    else:
        texts += texts_with_added_tokens(tokenizer)
    if spaces and spaces.metaspace:
        texts = [text.lstrip(" " + scored_tokens.SPACE) for text in texts]
    texts = [text for text in texts if text and not any(token in text for token in avoided)]
    if left_out:
        kept = joined("normalizer", tokenizer.normalizers[len(left_out) :])
        tokenizer = tokenizer.changed(normalizer=kept)
    return tokenizer, texts


@contextmanager
def _refusing(name: str) -> Iterator[None]:
    if name not in FORMATS:
        raise RecipeError(f"unknown format {quoted(name)}. Choose from {', '.join(FORMATS)}.")
    try:
        with library_errors(lambda reason: Inexact(f"it cannot be written: {reason}")):
            yield
    except Inexact as reason:
        raise TokTrainError(f"the {name} format would not be exact: {reason}.") from None
