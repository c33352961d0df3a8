"""Checks that other programs read the folder as `tokenizers` does."""

import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from tok_train.formats.exactness import difference, differing, first_difference
from tok_train.formats.registry import FORMATS, check_format, try_loader
from tok_train.formats.sentencepiece_format import MODEL, absence_warning
from tok_train.runtime.errors import Inexact, RecipeError, TokTrainError
from tok_train.runtime.scratch import on_disk
from tok_train.runtime.text import some_of
from tok_train.storage.file_groups import main_files
from tok_train.storage.reading import read_folder
from tok_train.tokenizer.config import GENERIC_CLASSES
from tok_train.tokenizer.file_names import CONFIG, MODEL_CONFIG, TOKENIZER
from tok_train.tokenizer.finished import FinishedTokenizer
from tok_train.tokenizer.folder import TokenizerFolder
from tok_train.tokenizer.hard_texts import probe_texts, texts_with_added_tokens
from tok_train.verification.findings import OF_EARLIER_RELEASES, Findings
from tok_train.verification.round_trips import PAIR

_CONFIG_KEY = ("output", "tokenizer_config")


def check_formats(folder: TokenizerFolder, texts: Sequence[str], findings: Findings) -> None:
    for name, one in FORMATS.items():
        files = " + ".join(one.files)
        if not one.is_in(folder.files):
            if any(map(folder.has, one.files)):
                findings.skipped.append(f"{files}: it is not in the {name} format.")
            continue
        try:
            _check_format(name, folder, texts, findings)
            findings.checked.append(name)
        except Inexact as reason:
            findings.fail(f"{files}: {reason}. Export it again.", f"{name} is stale")
        except RecipeError as missing:  # Only llama.cpp is not installed with tok-train.
            findings.skipped.append(f"{files}: {missing}")
            findings.warnings.append(f"{files} was not tried in its loader: {missing}")


def _check_format(
    name: str, folder: TokenizerFolder, texts: Sequence[str], findings: Findings
) -> None:
    tokenizer = folder.tokenizer
    try:
        differences = check_format(name, tokenizer, folder.format_config).differences
    except TokTrainError as reason:
        findings.warnings.append(str(reason))
        try_loader(name, folder.files, tokenizer, None)
        return
    # The known differences are judged first, so that they count where the loader is not installed.
    if not folder.source or FORMATS[name].files[0] in folder.unchanged:
        fail_inexact(name, differences, findings)
        try_loader(name, folder.files, tokenizer, texts)
        return
    # Another program's file may be the original, so it fails only if the user's corpus shows it.
    findings.warnings += differences
    loader = try_loader(name, folder.files, tokenizer, texts)
    plain = "".join(text for text in texts if not any(one in text for one in tokenizer.specials))
    for found in first_difference(loader, tokenizer, [plain] if differences and plain else []):
        findings.fail(f"{name}, on the corpus: {found}.", f"{name} is inexact", "inexact")


def fail_inexact(name: str, differences: list[str], findings: Findings) -> None:
    if differences:
        message, key = " ".join(differences), f"{name} is inexact"
        findings.fail(message, key, "inexact", len(differences), ("output", "formats"))


def absence_warnings(folder: TokenizerFolder) -> Iterator[str]:
    """A warning if the folder lacks a format without which some program gives wrong ids."""
    is_absent = folder.format == TOKENIZER and folder.has(CONFIG) and not folder.has(MODEL)
    if is_absent and (warning := absence_warning(folder)):
        yield warning


def needs_transformers(folder: TokenizerFolder) -> bool:
    """Whether a class, or a model's config, may give other ids than tokenizer.json."""
    is_generic = folder.class_name in (None, *GENERIC_CLASSES)
    return folder.has(MODEL_CONFIG) or not (is_generic or folder.exact_class_keys())


def check_transformers(folder: TokenizerFolder, texts: Sequence[str], findings: Findings) -> None:
    if reason := _why_not_transformers(folder):
        findings.skipped.append(f"transformers: {reason}.")
        if folder.config.get("auto_map"):
            findings.warnings.append(f"transformers was not tried, since {reason}.")
        return
    if folder.files[TOKENIZER].strip() != folder.tokenizer.content.strip():
        message = (
            f"transformers cannot read {TOKENIZER} as `tokenizers` 1.0 saved it. "
            "`tok-train import` writes it in the layout that both read."
        )
        return findings.fail(message, "saved by 1.0")
    try:
        with on_disk(folder.files) as path, _auto_tokenizer(path) as auto:
            findings.checked.append("transformers")
            if found := _disagreement(folder.tokenizer, auto, texts):
                # The key ends at the colon: the rest quotes ids, which pruning changes.
                key = found[0].partition(": ")[0]
                findings.fail(" ".join(found).strip(), key, "inexact", at=_CONFIG_KEY)
    except TokTrainError:
        raise
    except Exception as error:
        if isinstance(error, ImportError) and error.name == "transformers":
            findings.skipped.append("transformers: it is not installed.")
            findings.fail("transformers is needed to check this folder. Install it.")
        else:
            reason = str(error).strip().partition("\n")[0]
            message = f"AutoTokenizer fails: {type(error).__name__}: {reason}"
            findings.fail(message, "AutoTokenizer fails", OF_EARLIER_RELEASES, at=_CONFIG_KEY)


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
