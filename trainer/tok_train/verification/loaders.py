"""Checks that other programs, where they are installed, read the folder as `tokenizers` does."""

import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from tok_train.formats.agreement import difference
from tok_train.formats.exactness import differing
from tok_train.formats.registry import FORMATS, try_loader
from tok_train.runtime.errors import Inexact, RecipeError, TokTrainError
from tok_train.runtime.scratch import on_disk
from tok_train.runtime.text import some_of
from tok_train.storage.file_groups import main_files
from tok_train.storage.reading import read_folder
from tok_train.tokenizer.file_names import CONFIG, MODEL_CONFIG, TOKENIZER
from tok_train.tokenizer.finished import FinishedTokenizer
from tok_train.tokenizer.folder import TokenizerFolder
from tok_train.tokenizer.hard_texts import probe_texts, texts_with_added_tokens
from tok_train.verification.findings import Findings
from tok_train.verification.round_trips import PAIR


def check_formats(folder: TokenizerFolder, texts: Sequence[str], findings: Findings) -> None:
    for name, one in FORMATS.items():
        files = " + ".join(one.files)
        if not one.is_in(folder.files):
            if any(map(folder.has, one.files)):
                findings.skipped.append(f"{files}: it is not in the {name} format.")
            continue
        try:
            try:
                one.check(folder.tokenizer, folder.format_config)
            except Inexact as reason:
                findings.warnings.append(f"{files} cannot be exact: {reason}.")
                try_loader(name, folder.files, folder.tokenizer, None)
            else:
                try_loader(name, folder.files, folder.tokenizer, texts)
            findings.checked.append(name)
        except Inexact as reason:
            findings.errors.append(f"{files}: {reason}. Export it again.")
        except RecipeError as missing:
            findings.skipped.append(f"{files}: {missing}")


def absence_warnings(folder: TokenizerFolder) -> Iterator[str]:
    """A warning for each missing format without which some program gives wrong ids."""
    if folder.format == TOKENIZER and folder.has(CONFIG):
        absent = (one for one in FORMATS.values() if not any(map(folder.has, one.files)))
        found = (one.absence_warning(folder.tokenizer, folder.format_config) for one in absent)
        yield from filter(None, found)


def check_transformers(folder: TokenizerFolder, texts: Sequence[str], findings: Findings) -> None:
    if reason := _why_not_transformers(folder):
        findings.skipped.append(f"transformers: {reason}.")
        return
    findings.checked.append("transformers")
    try:
        with on_disk(folder.files) as path, _auto_tokenizer(path) as auto:
            if found := _disagreement(folder.tokenizer, auto, texts):
                findings.errors.append(" ".join(found).strip())
    except TokTrainError:
        raise
    except Exception as error:
        reason = str(error).strip().partition("\n")[0]
        findings.errors.append(f"AutoTokenizer fails: {type(error).__name__}: {reason}")


def origin_warnings(source: TokenizerFolder) -> list[str]:
    """A warning if transformers reads the file that was imported, and gives other ids."""
    if not (file := source.source) or file.name not in main_files():
        return []
    beside = read_folder(file.parent)
    is_passed_over = source.format != TOKENIZER and beside.has(TOKENIZER)
    # A folder that transformers cannot load has no ids to compare with.
    with suppress(Exception):
        if not is_passed_over and not _why_not_transformers(beside):
            with _auto_tokenizer(file.parent) as auto:
                reads_it = file.name in (TOKENIZER, *auto.vocab_files_names.values())
                if reads_it and (found := _disagreement(source.tokenizer, auto, [])):
                    return [f"transformers reads {source.name} differently. {found[0]}"]
    return []


def _why_not_transformers(folder: TokenizerFolder) -> str | None:
    if not folder.has(CONFIG) and not folder.has(MODEL_CONFIG):
        return f"there is no {CONFIG}"
    if not find_spec("transformers"):
        return "it is not installed"
    if folder.config.get("auto_map"):
        return "the folder's own code (auto_map) is never run"
    return None


@contextmanager
def _auto_tokenizer(path: Path) -> Iterator[Any]:
    """transformers' log and warnings are silenced inside the block, and only there."""
    disabled = logging.root.manager.disable
    logging.disable(max(disabled, logging.WARNING))
    try:
        with warnings.catch_warnings(action="ignore"):
            from transformers import AutoTokenizer

            yield AutoTokenizer.from_pretrained(
                str(path), local_files_only=True, trust_remote_code=False
            )
    finally:
        logging.disable(disabled)


def _disagreement(
    tokenizer: FinishedTokenizer, auto: Any, texts: Sequence[str]
) -> tuple[str, str] | None:
    """The first difference, and advice on it."""
    name = f"AutoTokenizer ({type(auto).__name__})"
    if tokens := differing(auto.get_vocab(), tokenizer.ids):
        return f"{name} adds, drops or moves {some_of(tokens)}.", (
            "A named class brings back its default token for each role that is not set; "
            "`tok-train rename --role` sets one."
        )
    texts = [*probe_texts(tokenizer), *texts]
    if not auto.split_special_tokens:
        texts += texts_with_added_tokens(tokenizer)
    for text in texts:
        found, expected = auto.encode(text), tokenizer.loaded.encode(text).ids
        if found != expected:
            return f"{name}: {difference(tokenizer, found, expected)}.", (
                "A named tokenizer_class, or the model_type in config.json, can replace the "
                "file's pipeline; PreTrainedTokenizerFast keeps it."
            )
    found, expected = auto.encode(*PAIR), tokenizer.loaded.encode(*PAIR).ids
    if found != expected:
        return f"{name}, on a pair of texts: {difference(tokenizer, found, expected)}.", ""
    return None
