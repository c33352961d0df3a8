"""The post-processor, whose ids must be those of the layout."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from tokenizers.processors import TemplateProcessing

from tok_train.recipe.schema import Recipe
from tok_train.recipe.steps import resolve_steps
from tok_train.runtime.errors import Key, KeyProblem
from tok_train.runtime.json_files import Json
from tok_train.runtime.text import quoted
from tok_train.tokenizer.pipeline import joined

_KEY = ("post_processor",)


def post_processor(
    recipe: Recipe, roles: Mapping[str, str], ids: Mapping[str, int], inherited: Json | None
) -> Json | None:
    wanted = [role for role in ("bos", "eos") if getattr(recipe, f"add_{role}")]
    if recipe.post_processor != ["auto"]:
        if wanted:
            raise KeyProblem((f"add_{wanted[0]}",), "keep either this or `post_processor`.")
        given = [
            _spelled_out(step, ids, (*_KEY, n)) for n, step in enumerate(recipe.post_processor)
        ]
        steps = resolve_steps("post_processor", given)
        for step in steps:
            _check_ids(step, ids)
        return joined("post_processor", steps)
    for role in wanted:
        if role not in roles:
            raise KeyProblem((f"add_{role}",), f"no token has that role. Set `roles.{role}`.")
    if not wanted:
        return inherited

    def wrapped(sequence: str, type_id: int) -> Iterator[Json]:
        for part in ("bos", None, "eos"):
            if part is None:
                yield {"Sequence": {"id": sequence, "type_id": type_id}}
            elif part in wanted:
                yield {"SpecialToken": {"id": roles[part], "type_id": type_id}}

    used = sorted({roles[role] for role in wanted})
    return {
        "type": "TemplateProcessing",
        "single": list(wrapped("A", 0)),
        "pair": [*wrapped("A", 0), *wrapped("B", 1)],
        "special_tokens": {
            name: {"id": name, "ids": [ids[name]], "tokens": [name]} for name in used
        },
    }


def _spelled_out(step: Any, ids: Mapping[str, int], key: Key) -> Any:
    """A template may be written as in Python, `single: "<s> $A"`; its ids are then filled in."""
    if not isinstance(step, dict) or not isinstance(step.get("single"), str):
        return step
    templates = {name: step[name] for name in ("single", "pair") if name in step}
    words = {word for template in templates.values() for word in str(template).split()}
    named = words | {word.rpartition(":")[0] for word in words}
    try:
        tokens = [(token, ids[token]) for token in sorted(named) if token in ids]
        built: Json = json.loads(
            TemplateProcessing(**templates, special_tokens=tokens).__getstate__()
        )
    except Exception as error:
        raise KeyProblem(key, f"{error}. Use $A, $B and tokens from `special_tokens`.") from None
    return built | {
        name: value for name, value in step.items() if name not in (*templates, "special_tokens")
    }


def _check_ids(step: Json, ids: Mapping[str, int]) -> None:
    pairs = [step[name] for name in ("cls", "sep") if name in step]
    known = step.get("special_tokens", {})
    for entry in known.values():
        pairs += zip(entry["tokens"], entry["ids"], strict=False)
    for piece in (*step.get("single", []), *step.get("pair", [])):
        if "SpecialToken" in piece and (name := piece["SpecialToken"]["id"]) not in known:
            raise KeyProblem(_KEY, f"{quoted(name)} is not among its `special_tokens`. Add it.")
    for token, number in pairs:
        if token not in ids:
            raise KeyProblem(_KEY, f"{quoted(token)} is not declared. Add it to `special_tokens`.")
        if ids[token] != number:
            raise KeyProblem(
                _KEY, f"{quoted(token)} has id {ids[token]}, not {number}. Correct it."
            )
