"""`tok-train init --from`: the recipe for a tokenizer like an existing one."""

import json
import re
from collections.abc import Iterator
from typing import Any

from tok_train.planning.plan import Plan
from tok_train.planning.review import review_recipe
from tok_train.planning.starting_point import StartingPoint
from tok_train.planning.token_keys import byte_fallback_at, token_keys
from tok_train.recipe.loading import load_recipe
from tok_train.recipe.yaml_writer import to_yaml
from tok_train.runtime.errors import KeyProblem, TokTrainError
from tok_train.runtime.json_files import Json
from tok_train.runtime.reporting import Reporter, SilentReporter
from tok_train.runtime.text import printable, quoted
from tok_train.storage.folder import TokenizerFolder
from tok_train.tokenizer.chat import built_in_name, template_entry, templates_in
from tok_train.tokenizer.finished import FinishedTokenizer
from tok_train.tokenizer.pipeline import TO_BYTES, flattened, joined, split_step
from tok_train.tokenizer.presets import PRESETS
from tok_train.tokenizer.roles import ROLES, roles_of

_AFFIXES = ("continuing_subword_prefix", "end_of_word_suffix")
_KEPT_SETTINGS = (
    "model_max_length",
    "padding_side",
    "truncation_side",
    "clean_up_tokenization_spaces",
)
_COMMENTS = {
    "vocab_size": "Every id, special tokens included. If you change it, check the ids given below.",
    "corpus": "Put your own text here: a file, a folder, a glob or a list of sources.",
    "normalizer": "The pipeline.",
    "special_tokens": "The special tokens, at the ids they have there.",
}


def recipe_from(source: TokenizerFolder, reporter: Reporter) -> str:
    """The YAML of a recipe with the pipeline and id layout of `source`."""
    tokenizer = source.require_bpe().resaved()
    recipe: Json = {
        "vocab_size": tokenizer.id_limit,
        "corpus": "data/",
        "normalizer": [_named(step) for step in tokenizer.normalizers],
        "pre_tokenizer": _pre_tokenizer(tokenizer),
        "model": {"alphabet": "bytes" if tokenizer.byte_level else "characters"},
        "post_processor": _without_ids(tokenizer.document["post_processor"]),
        "decoder": carried_decoder(tokenizer),
    }
    if tokenizer.byte_fallback and not tokenizer.byte_level:
        recipe["model"] |= {"byte_fallback": True, "byte_fallback_at": byte_fallback_at(tokenizer)}
    recipe["model"] |= {key: tokenizer.model[key] for key in _AFFIXES if tokenizer.model[key]}
    optional = token_keys(tokenizer) | {"roles": roles_in(source), "output": _output(source)}
    recipe |= {key: value for key, value in optional.items() if value}

    lines = [f"# A tokenizer like {printable(source.name)}, with a vocabulary of its own."]
    for loss in (*_losses(source), *_drop_refused_keys(recipe, source.name)):
        reporter.warn(f"not carried over: {loss}.")
        lines.append(f"# Not carried over: {printable(loss)}.")
    for key, value in recipe.items():
        if key in _COMMENTS:
            lines += ["", f"# {_COMMENTS[key]}"]
        lines.append(to_yaml(key, value))
    return "\n".join(lines) + "\n"


def _drop_refused_keys(recipe: Json, name: str) -> Iterator[str]:
    """Make `recipe` pass `check`, or raise. Yields what had to go, with the reason."""
    while True:
        try:
            checked, origin = load_recipe(recipe)
            # Its warnings are left for `check` and training to give.
            review_recipe(Plan(checked, origin, StartingPoint.of_recipe(checked)), SilentReporter())
            return
        except KeyProblem as problem:
            output = recipe.get("output", {})
            has_template = "chat_template" in {*output, *output.get("tokenizer_config", ())}
            if problem.key[0] == "output" and has_template:
                output.pop("chat_template", None) or output["tokenizer_config"].pop("chat_template")
            elif problem.key[0] == "post_processor":
                del recipe["post_processor"]
            elif problem.key[-1] in _AFFIXES:
                del recipe["model"][problem.key[-1]]
                recipe.pop("decoder", None)
            else:
                raise TokTrainError(
                    f"no recipe can give a tokenizer like {name}: {problem}"
                ) from None
            yield str(problem).rstrip(".")


def _without_ids(post_processor: Json | None) -> Any:
    """Its tokens by name alone, so that they follow a change of `vocab_size`."""
    steps = [
        step | {role: step[role][0] for role in ("cls", "sep") if role in step}
        if step["type"] != "TemplateProcessing"
        else _short_template(step)
        for step in flattened(post_processor)
    ]
    return steps[0] if len(steps) == 1 else steps or None


def _short_template(step: Json) -> Json:
    entries = step["special_tokens"].items()
    if any(one["tokens"] != [name] or re.search(r"[\s:$]", name) for name, one in entries):
        return step

    def spelled(template: list[Json]) -> str:
        return " ".join(
            "$" * (kind == "Sequence")
            + part["id"]
            + (f":{part['type_id']}" if part["type_id"] else "")
            for entry in template
            for kind, part in entry.items()
        )

    return {"type": step["type"], "single": spelled(step["single"]), "pair": spelled(step["pair"])}


def _named(step: Json) -> Any:
    return step["type"] if step["type"] in ("NFC", "NFD", "NFKC", "NFKD") else step


def _pre_tokenizer(tokenizer: FinishedTokenizer) -> Any:
    steps = tokenizer.pre_tokenizers
    if steps[-1:] == [TO_BYTES]:
        steps = steps[:-1]
    for name, preset in PRESETS.items():
        if steps == preset:
            return name
    patterns = [step.get("pattern", {}).get("Regex") for step in steps]
    return [
        {"split": pattern} if pattern and step == split_step(pattern) else step
        for step, pattern in zip(steps, patterns, strict=True)
    ]


def roles_in(source: TokenizerFolder) -> dict[str, str]:
    tokenizer = source.tokenizer
    roles = roles_of(source.config)
    if not roles:
        # Older models leave their roles to the class, and show them only in these places.
        by_id = {id_: token for token, id_ in tokenizer.specials.items()}
        model = source.json("config.json")
        for role in ROLES:
            id_ = model.get(f"{role}_token_id")
            roles[role] = by_id.get(id_, "") if isinstance(id_, int) else f"<{role}>"
        for step in flattened(tokenizer.document.get("post_processor")):
            roles |= {role: step[role][0] for role in ("sep", "cls") if role in step}
    # The role makes the model use the token. With byte fallback it never has to, so either is safe.
    if not tokenizer.byte_level and (tokenizer.unknown or not tokenizer.byte_fallback):
        roles["unk"] = tokenizer.unknown or ""
    return {role: roles[role] for role in ROLES if roles.get(role) in tokenizer.specials}


def carried_decoder(tokenizer: FinishedTokenizer) -> Json | None:
    """Its decoder, completed if it leaves the suffix to the tokenizer's class, as CLIP's does.

    That class is not carried over, so decoded text would keep each `</w>`.
    """
    decoder: Json | None = tokenizer.document["decoder"]
    if not tokenizer.suffix or not decoder or decoder["type"] != "ByteLevel":
        return decoder
    return joined("decoder", [decoder, *tokenizer.affixes.suffix_to_spaces()])


def carried_config(source: TokenizerFolder) -> Json:
    """The keys of tokenizer_config.json that hold for another vocabulary too."""
    settings = {key: source.config[key] for key in _KEPT_SETTINGS if key in source.config}
    return settings | template_entry(templates_in(source.config))


def _output(source: TokenizerFolder) -> Json:
    settings, output = carried_config(source), {}
    if name := built_in_name(settings.get("chat_template")):
        del settings["chat_template"]
        output["chat_template"] = name
    return output | ({"tokenizer_config": settings} if settings else {})


def _losses(source: TokenizerFolder) -> list[str]:
    tokenizer = source.tokenizer
    model = tokenizer.model
    options = ("dropout", "ignore_merges")
    losses = [f"model.{key}: {json.dumps(model[key])}" for key in options if model.get(key)]
    losses += [key for key in ("truncation", "padding") if tokenizer.document.get(key)]
    unknown = model.get("unk_token")
    if unknown and bool(model.get("fuse_unk")) != tokenizer.byte_fallback:
        losses.append("model.fuse_unk, which follows byte_fallback here")
    if unknown and unknown not in tokenizer.specials:
        losses.append(f"the unknown token {quoted(unknown)}, which is not a special token there")
    if (
        not unknown
        and not tokenizer.byte_level
        and not tokenizer.byte_fallback
        and "unk" in roles_of(source.config)
    ):
        losses.append("the unk role, since the model there drops unknown characters")
    if tokenizer.byte_fallback and byte_fallback_at(tokenizer) != tokenizer.ids.get("<0x00>"):
        losses.append("the ids of the byte tokens")
    kind = source.config.get("tokenizer_class")
    if kind not in (None, "PreTrainedTokenizerFast", "TokenizersBackend"):
        losses.append(f"tokenizer_class {kind}, since a named class may ignore this pipeline")
    return losses
