"""Builds a recipe's post-processor, and checks its ids against the layout."""

import json
from collections.abc import Mapping
from typing import Any

from tokenizers.processors import TemplateProcessing

from tok_train.recipe.schema import Recipe
from tok_train.recipe.steps import resolve_steps
from tok_train.runtime.errors import Key, KeyProblem, library_errors
from tok_train.runtime.json_files import Json
from tok_train.runtime.text import quoted
from tok_train.tokenizer.folder import TokenizerFolder
from tok_train.tokenizer.pipeline import declared_ids, framing_step, joined, pair_template

_KEY = ("post_processor",)
_WITH_CLS_AND_SEP = {name.lower(): name for name in ("BertProcessing", "RobertaProcessing")}


def post_processor(
    recipe: Recipe, roles: Mapping[str, str], ids: Mapping[str, int], base: TokenizerFolder | None
) -> Json | None:
    """`ids` are the added tokens'. If the recipe sets no post-processor, the base's is used."""
    wanted = [role for role in ("bos", "eos") if getattr(recipe, f"add_{role}")]
    if recipe.post_processor != ["auto"]:
        if wanted:
            raise KeyProblem((f"add_{wanted[0]}",), "keep either this or `post_processor`.")
        given = [
            _spelled_out(step, roles, ids, (*_KEY, n))
            for n, step in enumerate(recipe.post_processor)
        ]
        steps = resolve_steps("post_processor", given)
        for step in steps:
            _check_ids(step, ids)
        return joined("post_processor", steps)
    for role in wanted:
        if role not in roles:
            raise KeyProblem((f"add_{role}",), f"no token has that role. Set `roles.{role}`.")
    inherited: Json | None = base.tokenizer.steps["post_processor"] if base else None
    return framing_step({role: roles[role] for role in wanted}, ids) if wanted else inherited


def _spelled_out(step: Any, roles: Mapping[str, str], ids: Mapping[str, int], key: Key) -> Any:
    """A step with the ids, and the pair template, that a recipe may leave out."""
    kind = str(step.get("type") if isinstance(step, dict) else step)
    if name := _WITH_CLS_AND_SEP.get(kind.lower()):
        return _with_cls_and_sep(
            step if isinstance(step, dict) else {"type": name}, roles, ids, key
        )
    if not isinstance(step, dict) or "single" not in step:
        return step
    if step.get("pair") is None:
        step = {name: step[name] for name in step if name != "pair"}
    full = _with_template_ids(step, ids, key) if isinstance(step["single"], str) else step
    if "pair" in step:
        return full
    (checked,) = resolve_steps("post_processor", [full])
    return full | {"pair": pair_template(checked["single"])}


def _with_cls_and_sep(
    step: Json, roles: Mapping[str, str], ids: Mapping[str, int], key: Key
) -> Json:
    for role, other in (("cls", "bos"), ("sep", "eos")):
        token = step.get(role) or roles.get(role) or roles.get(other)
        if token is None:
            raise KeyProblem(key, f"no token is its {role}. Set `roles.{role}` or `roles.{other}`.")
        if isinstance(token, str):
            step = step | {role: [token, ids.get(token, 0)]}  # _check_ids finds an unknown one.
    return step


def _with_template_ids(step: Json, ids: Mapping[str, int], key: Key) -> Json:
    """For a template that is written as in Python: `single: "<s> $A"`."""
    templates = {name: step[name] for name in ("single", "pair") if name in step}
    words = {word for template in templates.values() for word in str(template).split()}
    named = words | {word.rpartition(":")[0] for word in words}
    tokens = [(token, ids[token]) for token in sorted(named) if token in ids]
    with library_errors(
        lambda reason: KeyProblem(key, f"{reason}. Use $A, $B and tokens from `special_tokens`.")
    ):
        built: Json = json.loads(
            TemplateProcessing(**templates, special_tokens=tokens).__getstate__()
        )
    return built | {name: step[name] for name in step if name not in (*templates, "special_tokens")}


def _check_ids(step: Json, ids: Mapping[str, int]) -> None:
    known = step.get("special_tokens", {})
    for piece in (*step.get("single", []), *step.get("pair", [])):
        if "SpecialToken" in piece and (name := piece["SpecialToken"]["id"]) not in known:
            raise KeyProblem(_KEY, f"{quoted(name)} is not among its `special_tokens`. Add it.")
    for token, number in declared_ids(step):
        if token not in ids:
            raise KeyProblem(_KEY, f"{quoted(token)} is not declared. Add it to `special_tokens`.")
        if ids[token] != number:
            raise KeyProblem(
                _KEY, f"{quoted(token)} has id {ids[token]}, not {number}. Correct it."
            )
