"""Checks that a recipe's `output.tokenizer_config` leaves transformers with the right ids."""

from tok_train.runtime.errors import KeyProblem
from tok_train.runtime.json_files import Json
from tok_train.tokenizer.config import content_of, token_entries
from tok_train.tokenizer.pipeline import flattened
from tok_train.tokenizer.transformers_classes import (
    LLAMA,
    class_named,
    framing_flags,
    unmet_llama_needs,
)

_KEY = ("output", "tokenizer_config")


def check_config(document: Json, config: Json, given: Json) -> None:
    """Raise KeyProblem if `config`, made with the recipe's keys `given`, contradicts `document`."""
    if "added_tokens_decoder" in given:
        raise KeyProblem(
            (*_KEY, "added_tokens_decoder"), "this follows from the recipe. Remove it."
        )
    declared = {token["content"] for token in document["added_tokens"]}
    for key, entry in token_entries(given):
        if (token := content_of(entry)) not in declared:
            raise KeyProblem(
                (*_KEY, key),
                f"transformers would give {token or entry!r} a new id. Put it in special_tokens.",
            )
    for key, adds in framing_flags(document).items():
        if config.get(key, adds) != adds:
            setting = key.removesuffix("_token")
            raise KeyProblem(
                (*_KEY, key),
                f"tokenizer.json would not agree. Set `{setting}` in the recipe instead.",
            )
    has_space = any(step.get("add_prefix_space") for step in flattened(document["pre_tokenizer"]))
    if config.get("add_prefix_space", has_space) != has_space:
        raise KeyProblem((*_KEY, "add_prefix_space"), "set this in `pre_tokenizer` instead.")
    is_llama = class_named(config["tokenizer_class"]) is LLAMA
    if is_llama and (unmet := unmet_llama_needs(document, config)):
        raise KeyProblem(
            (*_KEY, "tokenizer_class"),
            f"this class gives the ids of tokenizer.json only with {'; '.join(unmet)}. "
            "Set that, or remove the class.",
        )
