"""Converts between our folder and the tokenizer objects of `tokenizers` and transformers."""

from typing import Any

from tokenizers import Tokenizer

from tok_train.runtime.errors import RecipeError, library_errors
from tok_train.runtime.json_files import Json, json_bytes
from tok_train.runtime.scratch import on_disk
from tok_train.tokenizer.config import ROLES, rewritten_config
from tok_train.tokenizer.file_names import CONFIG, TOKENIZER
from tok_train.tokenizer.folder import TokenizerFolder, spare_slots
from tok_train.tokenizer.parsing import parse_tokenizer
from tok_train.tokenizer.transformers_classes import class_named

# The settings of a transformers tokenizer that users change after they have loaded it.
_ATTRIBUTES = (
    *("chat_template", "model_max_length", "padding_side", "truncation_side"),
    *("split_special_tokens", "clean_up_tokenization_spaces", "model_input_names"),
)


def as_folder(given: Any) -> TokenizerFolder:
    """The folder of a `Result`, a `tokenizers.Tokenizer` or a transformers tokenizer."""
    if isinstance(folder := getattr(given, "folder", None), TokenizerFolder):
        return folder
    if isinstance(given, Tokenizer):
        return TokenizerFolder("tokenizer", {TOKENIZER: _content(given)})
    if isinstance(getattr(given, "backend_tokenizer", None), Tokenizer):
        return _from_transformers(given)
    raise RecipeError(
        "a tokenizer is a path, a model id, a Result, a tokenizers.Tokenizer or a fast "
        f"transformers tokenizer, not {type(given).__name__}."
    )


def _content(tokenizer: Tokenizer) -> bytes:
    with library_errors(lambda why: RecipeError(f"this Tokenizer cannot be saved: {why}.")):
        return str(tokenizer.to_str(pretty=True)).encode()


def _from_transformers(given: Any) -> TokenizerFolder:
    """The backend is what its class has built, so it gives the same ids without that class."""
    name = str(given.name_or_path or "tokenizer")
    tokenizer = parse_tokenizer(_content(given.backend_tokenizer), name)
    if tokenizer.truncation or tokenizer.padding:  # They are only those of its latest call.
        tokenizer = tokenizer.changed(truncation=None, padding=None)
    named = {role: getattr(given, f"{role}_token") for role in ROLES}
    roles = {role: str(token) for role, token in named.items() if token}
    keys: Json = {key: one for key, one in given.init_kwargs.items() if _is_plain(one)}
    keys |= {key: getattr(given, key) for key in _ATTRIBUTES}
    keys.pop("response_template", None)
    if response := getattr(given, "response_template", None):  # Only transformers 5 has it.
        keys["response_template"] = response
    config = rewritten_config(tokenizer, roles, spare_slots(tokenizer), keys)
    folder = TokenizerFolder.of(name, tokenizer, config)
    if not (known := class_named(type(given).__name__)):
        return folder
    with_class = folder.with_files({CONFIG: json_bytes(config | {"tokenizer_class": known.name})})
    return with_class if with_class.exact_class_keys() else folder


def _is_plain(value: object) -> bool:
    """Whether JSON can hold it."""
    if isinstance(value, dict | list):
        return all(map(_is_plain, value.values() if isinstance(value, dict) else value))
    return isinstance(value, str | int | float)


def in_transformers(folder: TokenizerFolder) -> Any:
    """The tokenizer that `AutoTokenizer.from_pretrained` gives for the folder."""
    from transformers import AutoTokenizer

    with on_disk(folder.files) as path:
        tokenizer = AutoTokenizer.from_pretrained(str(path), local_files_only=True)
    tokenizer.name_or_path = folder.name
    return tokenizer
