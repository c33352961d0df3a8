"""`tok-train init --from`: the recipe for a tokenizer like an existing one."""

import json
import re
from collections.abc import Iterator
from itertools import groupby, takewhile
from typing import Any

from tok_train.planning.plan import Plan
from tok_train.planning.review import review_recipe
from tok_train.planning.starting_point import StartingPoint
from tok_train.recipe.loading import load_recipe
from tok_train.recipe.yaml_writer import to_yaml
from tok_train.runtime.errors import KeyProblem, TokTrainError
from tok_train.runtime.json_files import Json
from tok_train.runtime.reporting import Reporter, SilentReporter
from tok_train.runtime.text import printable, quoted, some_of
from tok_train.tokenizer.byte_alphabet import FALLBACK_TOKENS
from tok_train.tokenizer.chat import built_in_form, response_entry
from tok_train.tokenizer.chat_checks import turn_ends
from tok_train.tokenizer.config import GENERIC_CLASSES, carried_config, roles_of
from tok_train.tokenizer.finished import FinishedTokenizer
from tok_train.tokenizer.folder import TokenizerFolder
from tok_train.tokenizer.pipeline import TO_BYTES, flattened, split_step
from tok_train.tokenizer.presets import PRESETS
from tok_train.tokenizer.transformers_classes import decoder_without_class, outer_tokens

_AFFIXES = ("continuing_subword_prefix", "end_of_word_suffix")
_COMMENTS = {
    "vocab_size": "Every id, special tokens included. If you change it, check the ids given below.",
    "corpus": "Put your own text here: a file, a folder, a glob or a list of sources.",
    "normalizer": "The pipeline.",
    "allow": "Like the original, it does not decode every text as it was: `check` tells how.",
    "special_tokens": "The special tokens, at the ids they have there.",
}


def recipe_yaml(source: TokenizerFolder, reporter: Reporter) -> str:
    """The YAML of a recipe with the pipeline and id layout of `source`."""
    tokenizer = source.require_bpe().tokenizer
    recipe: Json = {
        "vocab_size": tokenizer.id_limit,
        "corpus": "data/",
        "normalizer": [_named(step) for step in tokenizer.pipeline.normalizers],
        "pre_tokenizer": _pre_tokenizer(tokenizer),
        "model": {"alphabet": "bytes" if tokenizer.byte_level else "characters"},
        "post_processor": _without_ids(tokenizer.steps["post_processor"]),
        "decoder": decoder_without_class(tokenizer),
    }
    if tokenizer.byte_fallback and not tokenizer.byte_level:
        recipe["model"] |= {"byte_fallback": True, "byte_fallback_at": _byte_fallback_at(tokenizer)}
    if not tokenizer.byte_level and tokenizer.model["fuse_unk"] != tokenizer.byte_fallback:
        recipe["model"]["fuse_unk"] = tokenizer.model["fuse_unk"]
    recipe["model"] |= {key: tokenizer.model[key] for key in _AFFIXES if tokenizer.model[key]}
    optional = _token_keys(tokenizer) | {"roles": source.roles, "output": _output(source)}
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
    """Make `recipe` pass `check`, or raise. Yields the reason for each key it drops."""
    while True:
        try:
            checked, origin = load_recipe(recipe)
            # Its warnings are left for `check` and training to give.
            review_recipe(Plan(checked, origin, StartingPoint.of_recipe(checked)), SilentReporter())
            return
        except KeyProblem as problem:
            output = recipe.get("output", {})
            has_template = "chat_template" in {*output, *output.get("tokenizer_config", ())}
            if problem.key[:1] == ("output",) and has_template:
                output.pop("chat_template", None) or output["tokenizer_config"].pop("chat_template")
                output.get("tokenizer_config", {}).pop("response_template", None)
            elif problem.key[:2] == ("output", "tokenizer_config"):
                del output["tokenizer_config"]
            elif problem.key[:1] == ("post_processor",):
                del recipe["post_processor"]
            elif "allow: [lost_text]" in problem.message:
                recipe["allow"] = ["lost_text"]
                continue
            elif problem.key and problem.key[-1] in _AFFIXES:
                del recipe["model"][problem.key[-1]]
                recipe.pop("decoder", None)
            else:
                raise TokTrainError(
                    f"no recipe can give a tokenizer like {name}: {problem}"
                ) from None
            yield str(problem).rstrip(".")


def _without_ids(post_processor: Json | None) -> Any:
    """The post-processor without its tokens' ids, which may change with `vocab_size`."""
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
    steps = tokenizer.pipeline.pre_tokenizers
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


def _output(source: TokenizerFolder) -> Json:
    carried = carried_config(source.config, source.tokenizer.added)
    settings, output = {key: value for key, value in carried.items() if value is not None}, {}
    if form := built_in_form(settings.get("chat_template")):
        implied = response_entry(settings.pop("chat_template")).items()
        settings = {key: value for key, value in settings.items() if (key, value) not in implied}
        defaults = {"bos": "bos" in outer_tokens(source.tokenizer), "assistant_mask": True}
        form = {key: value for key, value in form.items() if value != defaults.get(key)}
        output["chat_template"] = form if len(form) > 1 else form["name"]
    return output | ({"tokenizer_config": settings} if settings else {})


def _losses(source: TokenizerFolder) -> list[str]:
    tokenizer = source.tokenizer
    model = tokenizer.model
    options = ("dropout", "ignore_merges")
    losses = [f"model.{key}: {json.dumps(model[key])}" for key in options if model.get(key)]
    losses += [key for key in ("truncation", "padding") if getattr(tokenizer, key)]
    unknown = model.get("unk_token")
    if unknown and unknown not in tokenizer.specials:
        losses.append(f"the unknown token {quoted(unknown)}, which is not a special token there")
    if (
        not unknown
        and not tokenizer.byte_level
        and not tokenizer.byte_fallback
        and "unk" in roles_of(source.config)
    ):
        losses.append("the unk role, since the model there drops unknown characters")
    if tokenizer.byte_fallback and _byte_fallback_at(tokenizer) != tokenizer.ids.get("<0x00>"):
        losses.append("the ids of the byte tokens")
    kept = {source.roles.get("eos"), *(turn_ends(source.config, tokenizer) or ())}
    if stops := [token for token in source.stop_tokens if token not in kept]:
        losses.append(f"stopping at {some_of(stops)}: only eos and the end of a reply can be stops")
    if (
        (name := source.class_name)
        and name not in GENERIC_CLASSES
        and not source.exact_class_keys()
    ):
        losses.append(f"tokenizer_class {name}, since a named class may ignore this pipeline")
    return losses


_SHORTEST_PATTERN = 3
_NUMBERED = re.compile(r"([^{}]*?)(0|[1-9][0-9]*)([^0-9{}]*)")


def _token_keys(tokenizer: FinishedTokenizer) -> Json:
    """`special_tokens` and `added_tokens`, such that each token gets the id that it has now.

    Those at the very end get no fixed id, so that they follow a change of `vocab_size`.
    """
    entries = [
        tokenizer.added[token] | {"id": id_}
        for token, id_ in tokenizer.ids.items()
        if token in tokenizer.added and token not in tokenizer.fallback_tokens
    ]
    runs = _runs(entries)
    tail = runs.pop() if runs and runs[-1][-1]["id"] == tokenizer.id_limit - 1 else []
    pinned = [entry for run in runs for entry in run]
    blocks = [
        block
        for run in _runs([entry for entry in pinned if entry["special"]])
        for block in _blocks(run, "start" if run[0]["id"] == 0 else None)
    ]
    # Added tokens without an id come just before the blocks at the end.
    floating = list(takewhile(lambda entry: not entry["special"], tail))
    added = [_added_token(entry, pinned=True) for entry in pinned if not entry["special"]]
    return {
        "special_tokens": blocks + _blocks(tail[len(floating) :], "end"),
        "added_tokens": added + [_added_token(entry, pinned=False) for entry in floating],
    }


def _byte_fallback_at(tokenizer: FinishedTokenizer) -> int:
    """The id for <0x00>: the one that it has now, or else the first with room for all 256.

    The byte tokens move if they are scattered, or if they follow the learned tokens, where a fixed
    id would also fix `vocab_size`.
    """
    others = tokenizer.added.keys() - tokenizer.fallback_tokens
    ids = [tokenizer.ids.get(token, -1) for token in FALLBACK_TOKENS]
    is_in_order = ids == list(range(ids[0], ids[0] + len(ids)))
    if is_in_order and any(tokenizer.ids[token] > ids[0] for token in tokenizer.ordinary):
        return ids[0]
    first = 0
    for id_ in sorted(tokenizer.ids[token] for token in others):
        if id_ < first + len(ids):
            first = id_ + 1
    return first


def _runs(entries: list[Json]) -> list[list[Json]]:
    """The entries, grouped while their ids follow each other."""
    groups = groupby(enumerate(entries), key=lambda item: item[1]["id"] - item[0])
    return [[entry for _, entry in group] for _, group in groups]


def _blocks(run: list[Json], place: str | None) -> list[Json]:
    """A block is some named tokens and then a numbered series, so each series ends one."""
    blocks: list[Json] = []
    for series, group in groupby(run, key=_series):
        entries = list(group)
        if not blocks or "reserve" in blocks[-1]:
            blocks.append({"at": place or entries[0]["id"]})
        if series and len(entries) >= _SHORTEST_PATTERN:
            pattern, offset = series
            first = entries[0]["id"] - offset
            blocks[-1]["reserve"] = {"pattern": pattern, "first": first, "count": len(entries)}
        else:
            blocks[-1].setdefault("tokens", []).extend(_token(entry) for entry in entries)
    return blocks


def _series(entry: Json) -> tuple[str, int] | None:
    """A key that groups numbered tokens: their pattern, and their id minus their number."""
    match = _NUMBERED.fullmatch(entry["content"])
    if not match or _token(entry) != entry["content"]:
        return None
    return f"{match[1]}{{i}}{match[3]}", entry["id"] - int(match[2])


def _token(entry: Json) -> Any:
    """A token as a block of `special_tokens` lists it."""
    return _with_options(entry, {"normalized": False, "special": True})


def _added_token(entry: Json, pinned: bool) -> Any:
    return _with_options(entry, {"normalized": True} | ({"id": None} if pinned else {}))


def _with_options(entry: Json, defaults: Json) -> Any:
    defaults = dict.fromkeys(("lstrip", "rstrip", "single_word"), False) | defaults
    options = {key: entry[key] for key, default in defaults.items() if entry[key] != default}
    return {"content": entry["content"], **options} if options else entry["content"]
