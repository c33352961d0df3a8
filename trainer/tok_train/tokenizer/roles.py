"""Roles such as bos and eos, as the config files of transformers spell them."""

from tok_train.runtime.json_files import Json

ROLES = ("bos", "eos", "pad", "unk", "sep", "cls", "mask")


def content_of(entry: object) -> str | None:
    """The text of a token in a config file, which spells it bare or as an object."""
    content = entry.get("content") if isinstance(entry, dict) else entry
    return content if isinstance(content, str) else None


def roles_of(config: Json) -> dict[str, str]:
    named = {role: content_of(config.get(f"{role}_token")) for role in ROLES}
    return {role: token for role, token in named.items() if token}
