"""The tokenizer that a recipe goes on from."""

import json
import re
from dataclasses import dataclass
from pathlib import Path

from tok_train.planning.from_tokenizer import carried_config, roles_in
from tok_train.planning.layout import Declared
from tok_train.recipe.schema import FIXED_BY_BASE, Base, Recipe
from tok_train.recipe.steps import check_regex
from tok_train.runtime.errors import Key, KeyProblem, TokTrainError
from tok_train.runtime.json_files import Json
from tok_train.storage.folder import Bundle
from tok_train.storage.locating import open_tokenizer

_KEY = ("base",)


@dataclass
class BaseTokenizer:
    # As `tokenizers` writes it today, with the ids that it loads.
    document: Json
    tokens: list[Declared]
    roles: dict[str, str]
    config: Json
    # Its reserved slots that have no real name yet.
    free_slots: set[str]


def open_base(recipe: Recipe, base: Base, folder: Path) -> BaseTokenizer:

    clashes: list[Key] = [(key,) for key in FIXED_BY_BASE if key in recipe.model_fields_set]
    if recipe.model.byte_fallback:
        clashes.append(("model", "byte_fallback"))
    if clashes:
        raise KeyProblem(clashes[0], "`base` brings its own pipeline. Remove this key.")
    _check_scripts(base.scripts)
    try:
        stored = open_tokenizer(base.tokenizer, folder)
    except TokTrainError as error:
        raise KeyProblem(_KEY, str(error)) from None
    document = json.loads(stored.tokenizer.to_str())
    for affix in ("continuing_subword_prefix", "end_of_word_suffix"):
        if document["model"][affix]:
            raise KeyProblem(
                _KEY, f"{base.tokenizer} has a {affix}, which training cannot continue."
            )
    ids = stored.tokenizer.get_vocab(with_added_tokens=True)
    if sorted(ids.values()) != list(range(len(ids))):
        raise KeyProblem(
            _KEY,
            f"the ids of {base.tokenizer} have gaps or doubles; `tok-train verify` lists them.",
        )
    added = {
        token["content"]: {k: v for k, v in token.items() if k != "id"}
        for token in document["added_tokens"]
    }
    tokens = [
        Declared(token, "base", _KEY, added.get(token))
        for token in sorted(ids, key=ids.__getitem__)
    ]
    bundle = Bundle(stored)
    return BaseTokenizer(
        document,
        tokens,
        roles_in(bundle),
        carried_config(bundle),
        set(bundle.manifest.get("reserved_free", ())),
    )


def _check_scripts(names: list[str]) -> None:
    for number, name in enumerate(names):
        key = ("base", "scripts", number)
        try:
            check_regex(rf"\p{{{name}}}" if re.fullmatch(r"[A-Za-z_]+", name) else "", key)
        except KeyProblem:
            raise KeyProblem(
                key, f"{name!r} is no Unicode script. Write it like Cyrillic, Han or Devanagari."
            ) from None
