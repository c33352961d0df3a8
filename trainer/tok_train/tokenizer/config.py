"""tokenizer_config.json: reading its tokens and roles, carrying it over, and writing it."""

from collections.abc import Collection, Iterator, Mapping

from tok_train.runtime.json_files import Json
from tok_train.tokenizer.chat import response_entry, template_entry, templates_in
from tok_train.tokenizer.finished import FinishedTokenizer
from tok_train.tokenizer.transformers_classes import LLAMA, class_named, outer_tokens

ROLES = ("bos", "eos", "pad", "unk", "sep", "cls", "mask")
# The class for which transformers 4 and 5 both follow tokenizer.json.
GENERIC_CLASS = "PreTrainedTokenizerFast"
GENERIC_CLASSES = (GENERIC_CLASS, "TokenizersBackend")  # The second is its name in transformers 5.
# Without this, transformers 4 gives the generic class token_type_ids, which most models refuse.
GENERIC_INPUTS = {"model_input_names": ["input_ids", "attention_mask"]}
SPECIAL_LISTS = ("additional_special_tokens", "extra_special_tokens")

# The keys that go stale when a config is written for another tokenizer.json.
_STALE = (
    # They repeat what tokenizer.json says.
    *("added_tokens_decoder", "vocab_size", "add_bos_token", "add_eos_token", "add_prefix_space"),
    # They belong to the class, which is chosen again.
    *("tokenizer_class", "auto_map", "backend", "legacy", "from_slow"),
    # They tell where the old files were, as do all keys that end in _file.
    *("name_or_path", "is_local", "local_files_only"),
)
NO_LIMIT = int(1e30)  # As transformers writes it.


def content_of(entry: object) -> str | None:
    """The text of a token in a config file, which gives it as a string or as an object."""
    content = entry.get("content") if isinstance(entry, dict) else entry
    return content if isinstance(content, str) else None


def roles_of(config: Json) -> dict[str, str]:
    """Role -> token, for the roles that a config declares."""
    named = {role: content_of(config.get(f"{role}_token")) for role in ROLES}
    return {role: token for role, token in named.items() if token}


def role_keys(roles: Mapping[str, str]) -> Json:
    """The reverse of `roles_of`: {"eos": "</s>"} gives {"eos_token": "</s>"}."""
    return {f"{role}_token": token for role, token in roles.items()}


def token_entries(config: Json) -> Iterator[tuple[str, Json | str]]:
    """Each token that a config names, with its key. transformers adds those that have no id.

    >>> list(token_entries({"add_bos_token": True, "extra_special_tokens": {"boi_token": "<i>"}}))
    [('extra_special_tokens', '<i>')]
    """
    for key, value in config.items():
        if key.endswith(("_token", "_special_tokens")) and not isinstance(value, bool | None):
            if isinstance(value, dict) and "content" not in value:
                value = list(value.values())
            yield from ((key, entry) for entry in (value if isinstance(value, list) else [value]))


def named_tokens(config: Json) -> list[str]:
    contents = (content_of(entry) for _, entry in token_entries(config))
    return list(dict.fromkeys(filter(None, contents)))


def carried_config(config: Json, added: Collection[str]) -> Json:
    """The keys to keep when a config is written again: every one that is not known to be stale.

    `tokenizer_config` writes the roles and the list of special tokens again. Any other token that
    the config names must be in `added`, the added tokens, or transformers would add it.

    >>> config = {"eos_token": "</s>", "image_token": "<i>", "audio_token": "<a>", "mine": 1}
    >>> carried_config(config | {"legacy": True}, added=["</s>", "<i>"])
    {'image_token': '<i>', 'mine': 1}
    """
    stale = {*_STALE, "chat_template", *role_keys(roles_of(config))}
    stale.update(key for key in SPECIAL_LISTS if isinstance(config.get(key), list))
    kept = {}
    for key, value in config.items():
        if key in stale or key.endswith("_file"):
            continue
        lost = {*named_tokens({key: value})}.difference(added)
        if not lost:
            kept[key] = value
        elif isinstance(value, dict) and "content" not in value:
            kept[key] = {name: one for name, one in value.items() if content_of(one) not in lost}
    return kept | template_entry(templates_in(config))


def framing_keys(tokenizer: FinishedTokenizer, config: Json) -> Json:
    """`add_bos_token`, and `add_eos_token` if it is true, for loaders that go by the config."""
    tokens, roles = outer_tokens(tokenizer), roles_of(config)
    name = config.get("tokenizer_class")
    known = class_named(name)
    # Every loader takes a missing key as true for Llama's class. And for a class that adds BOS
    # itself, false would change its ids.
    if known and known.adds_bos and (name == LLAMA.name or "bos" not in tokens):
        return {}
    # A loader adds the role's token, which may not be the one that the post-processor adds.
    added = [role for role, token in tokens.items() if roles.get(role, token) == token]
    return {"add_bos_token": False} | {f"add_{role}_token": True for role in added}


def tokenizer_config(
    tokenizer: FinishedTokenizer, roles: Mapping[str, str], free_slots: Collection[str], keys: Json
) -> Json:
    """The config that goes with `tokenizer`. `keys` are laid over the defaults."""
    config: Json = {
        "added_tokens_decoder": {
            str(token["id"]): {key: token[key] for key in sorted(token) if key != "id"}
            for token in tokenizer.added.values()
        },
        "clean_up_tokenization_spaces": False,
        "model_max_length": NO_LIMIT,
        "tokenizer_class": GENERIC_CLASS,
        **role_keys(roles),
    }
    # transformers 5 counts a token as special only if it has a role or is in this list.
    specials = (token["content"] for token in tokenizer.added.values() if token["special"])
    listed = [
        token for token in specials if token not in free_slots and token not in roles.values()
    ]
    if listed and not isinstance(keys.get("extra_special_tokens"), list):
        config["additional_special_tokens"] = listed
    if class_named(keys.get("tokenizer_class")) is not LLAMA:
        config |= GENERIC_INPUTS
    config |= response_entry(templates_in(keys).get("default")) | keys
    return dict(sorted((framing_keys(tokenizer, config) | config).items()))


def rewritten_config(
    tokenizer: FinishedTokenizer, roles: Mapping[str, str], free_slots: Collection[str], old: Json
) -> Json:
    """The same, with all that still holds of another program's config."""
    keys = carried_config(old, tokenizer.added) | role_keys(roles)
    return tokenizer_config(tokenizer, roles, free_slots, keys)
