"""tokenizer_config.json, written so that transformers 4 and 5 both follow tokenizer.json."""

from collections.abc import Collection, Mapping

from tok_train.runtime.errors import KeyProblem
from tok_train.runtime.json_files import Json
from tok_train.tokenizer.pipeline import flattened

FAITHFUL_CLASS = "PreTrainedTokenizerFast"

_KEY = ("output", "tokenizer_config")
_LLAMA_CLASSES = ("LlamaTokenizer", "LlamaTokenizerFast")
_NO_LIMIT = int(1e30)  # As transformers writes it.


def tokenizer_config(
    document: Json, roles: Mapping[str, str], free_slots: Collection[str], given: Json
) -> Json:
    """Raises KeyProblem where `given` would make transformers give other ids."""
    config: Json = {
        "added_tokens_decoder": {
            str(token["id"]): {key: token[key] for key in sorted(token) if key != "id"}
            for token in document["added_tokens"]
        },
        "clean_up_tokenization_spaces": False,
        "model_max_length": _NO_LIMIT,
        "tokenizer_class": FAITHFUL_CLASS,
        **{f"{role}_token": token for role, token in roles.items()},
    }
    # transformers 5 counts a token as special only if it has a role or is in this list.
    specials = (token["content"] for token in document["added_tokens"] if token["special"])
    listed = [
        token for token in specials if token not in free_slots and token not in roles.values()
    ]
    if listed and not isinstance(given.get("extra_special_tokens"), list):
        config["additional_special_tokens"] = listed
    _check_tokens(given, {token["content"] for token in document["added_tokens"]})
    _check_flags(document, given)
    if given.get("tokenizer_class") in _LLAMA_CLASSES:
        _check_llama(document, config | given)
    else:
        config["model_input_names"] = ["input_ids", "attention_mask"]
    return dict(sorted((config | given).items()))


def class_warning(config: Json) -> str | None:
    name = config["tokenizer_class"]
    if name in (FAITHFUL_CLASS, *_LLAMA_CLASSES):
        return None
    return (
        f"with tokenizer_class {name}, transformers may ignore this pipeline, "
        f"or not load at all. {FAITHFUL_CLASS} is faithful; `tok-train verify` tests yours."
    )


def _adds(document: Json) -> dict[str, bool]:
    """Whether the post-processor puts a token before and after the text."""
    steps = flattened(document["post_processor"])
    single: list[Json] = next((step["single"] for step in steps if "single" in step), [{}])
    both = any("cls" in step for step in steps)
    return {
        "add_bos_token": both or "SpecialToken" in single[0],
        "add_eos_token": both or "SpecialToken" in single[-1],
    }


def _check_tokens(given: Json, declared: set[str]) -> None:
    if "added_tokens_decoder" in given:
        raise KeyProblem(
            (*_KEY, "added_tokens_decoder"), "this follows from the recipe. Remove it."
        )
    for key, value in given.items():
        if key.endswith(("_token", "_special_tokens")) and not isinstance(value, bool | None):
            is_group = isinstance(value, dict) and "content" not in value
            for token in (
                value.values() if is_group else value if isinstance(value, list) else [value]
            ):
                content = token.get("content") if isinstance(token, dict) else token
                if not isinstance(content, str) or content not in declared:
                    raise KeyProblem(
                        (*_KEY, key),
                        f"transformers would give {content!r} a new id. Put it in special_tokens.",
                    )


def _check_flags(document: Json, given: Json) -> None:
    for key, adds in _adds(document).items():
        if given.get(key, adds) != adds:
            setting = key.removesuffix("_token")
            raise KeyProblem(
                (*_KEY, key),
                f"tokenizer.json would not agree. Set `{setting}` in the recipe instead.",
            )
    steps = flattened(document["pre_tokenizer"])
    has_space = any(step.get("add_prefix_space") for step in steps)
    if given.get("add_prefix_space", has_space) != has_space:
        raise KeyProblem((*_KEY, "add_prefix_space"), "set this in `pre_tokenizer` instead.")


def _check_llama(document: Json, config: Json) -> None:
    """transformers 5 builds this class's pipeline itself, so the file must hold that same one."""
    scheme = "always" if config.get("legacy") else "first"
    metaspace = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": scheme, "split": False}
    adds = _adds(document)
    needs = {
        "no normalizer": document["normalizer"] is None,
        "`legacy` set to true or false": isinstance(config.get("legacy"), bool),
        f"`pre_tokenizer: {{type: Metaspace, prepend_scheme: {scheme}, split: false}}`": (
            document["pre_tokenizer"] == metaspace
        ),
        "`model.byte_fallback: true`": document["model"]["byte_fallback"],
        "the roles unk, bos and eos": all(
            f"{role}_token" in config for role in ("unk", "bos", "eos")
        ),
        "`add_bos: true`, or `add_bos_token: false` here": (
            config.get("add_bos_token", True) == adds["add_bos_token"]
        ),
        "`add_eos_token: true` here": config.get("add_eos_token", False) == adds["add_eos_token"],
        "no `add_prefix_space` here": "add_prefix_space" not in config,
    }
    if unmet := [need for need, is_met in needs.items() if not is_met]:
        raise KeyProblem(
            (*_KEY, "tokenizer_class"),
            f"this class gives the ids of tokenizer.json only with {'; '.join(unmet)}. "
            "Set that, or remove the class.",
        )
