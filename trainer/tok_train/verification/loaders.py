"""Checks that other programs, where they are installed, read the folder as `tokenizers` does."""

import os
import warnings
from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from typing import Any

from tok_train.formats.agreement import difference
from tok_train.formats.exactness import Inexact, differing
from tok_train.formats.registry import FORMATS, try_loader
from tok_train.runtime.errors import RecipeError
from tok_train.runtime.text import some_of
from tok_train.storage.file_names import CONFIG, MODEL_CONFIG, TOKENIZER
from tok_train.storage.folder import TokenizerFolder
from tok_train.tokenizer.hard_texts import probe_texts, texts_with_added_tokens
from tok_train.verification.findings import Findings
from tok_train.verification.round_trips import PAIR


def check_formats(folder: TokenizerFolder, texts: Sequence[str], findings: Findings) -> None:
    for name, one in FORMATS.items():
        files = " + ".join(one.files)
        if name not in folder.formats:
            if any(map(folder.has, one.files)):
                findings.skipped.append(f"{files}: it is not in the {name} format.")
            continue
        try:
            try:
                one.check(folder.tokenizer, folder.format_config)
            except Inexact as reason:
                findings.warnings.append(f"{files} cannot be exact: {reason}.")
                try_loader(name, folder.path, folder.tokenizer, None)
            else:
                try_loader(name, folder.path, folder.tokenizer, texts)
            findings.checked.append(name)
        except Inexact as reason:
            findings.errors.append(f"{files}: {reason}. Export it again.")
        except RecipeError as missing:
            findings.skipped.append(f"{files}: {missing}")


def absence_warnings(folder: TokenizerFolder) -> Iterator[str]:
    """Warnings about formats that the folder lacks, and that some program silently needs."""
    if folder.format == TOKENIZER and folder.has(CONFIG):
        absent = (one for one in FORMATS.values() if not any(map(folder.has, one.files)))
        found = (one.absence_warning(folder.tokenizer, folder.format_config) for one in absent)
        yield from filter(None, found)


def check_transformers(folder: TokenizerFolder, texts: Sequence[str], findings: Findings) -> None:
    if not folder.has(CONFIG) and not folder.has(MODEL_CONFIG):
        findings.skipped.append(f"transformers: there is no {CONFIG}.")
    elif not find_spec("transformers"):
        findings.skipped.append("transformers: it is not installed.")
    elif folder.config.get("auto_map"):
        findings.skipped.append("transformers: the folder's own code (auto_map) is never run.")
    else:
        findings.checked.append("transformers")
        try:
            with warnings.catch_warnings(action="ignore"):
                findings.errors += _disagreements(folder, _auto_tokenizer(folder), texts)
        except Exception as error:
            reason = str(error).strip().partition("\n")[0]
            findings.errors.append(f"AutoTokenizer fails: {type(error).__name__}: {reason}")


def _auto_tokenizer(folder: TokenizerFolder) -> Any:
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(
        str(folder.path), local_files_only=True, trust_remote_code=False
    )


def _disagreements(folder: TokenizerFolder, auto: Any, texts: Sequence[str]) -> Iterator[str]:
    tokenizer = folder.tokenizer
    name = f"AutoTokenizer ({type(auto).__name__})"
    if tokens := differing(auto.get_vocab(), tokenizer.ids):
        yield (
            f"{name} adds, drops or moves {some_of(tokens)}. A named class brings back its "
            "default token for each role that is not set; `tok-train rename --role` sets one."
        )
        return
    texts = [*probe_texts(tokenizer), *texts]
    if not folder.config.get("split_special_tokens"):
        texts += texts_with_added_tokens(tokenizer)
    for text in texts:
        found, expected = auto.encode(text), tokenizer.loaded.encode(text).ids
        if found != expected:
            yield (
                f"{name}: {difference(tokenizer, found, expected)}. A named tokenizer_class, or "
                "the model_type in config.json, can replace the file's pipeline; "
                "PreTrainedTokenizerFast keeps it."
            )
            return
    found, expected = auto.encode(*PAIR), tokenizer.loaded.encode(*PAIR).ids
    if found != expected:
        yield f"{name}, on a pair of texts: {difference(tokenizer, found, expected)}."
