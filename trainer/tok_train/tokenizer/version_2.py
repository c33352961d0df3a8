"""Converts a tokenizer.json that `tokenizers` 1.0 saved to the layout that transformers reads."""

from collections.abc import Mapping
from typing import Any

from tok_train.runtime.errors import Inexact
from tok_train.runtime.json_files import Json
from tok_train.runtime.text import some_of
from tok_train.tokenizer.pipeline import SEQUENCE_KEYS, TO_BYTES, flattened, joined, split_step
from tok_train.tokenizer.presets import PATTERNS, is_preset

_SPLIT_DEFAULTS = {"behavior": "Isolated", "invert": False}
_KNOWN_KEYS = {"version", "model", "added_tokens", "truncation", "padding", *SEQUENCE_KEYS}


def as_version_1(document: Json) -> Json:
    """The same tokenizer with "version": "1.0". Raises Inexact for what that cannot express."""
    unknown = document.keys() - _KNOWN_KEYS - {"piece_normalizer", "role_to_token"}
    if used := sorted(key for key in unknown if document[key]):
        raise Inexact(f"the keys {some_of(used)}")
    added = [dict(entry) for entry in document.get("added_tokens") or []]
    if controls := [entry["content"] for entry in added if entry.pop("control", False)]:
        raise Inexact(f"`control` on {some_of(controls)}")
    model = dict(document["model"])
    steps = {part: [*map(_step, flattened(document.get(part)))] for part in SEQUENCE_KEYS}
    steps["pre_tokenizer"] = _pre_tokenizers(
        document.get("piece_normalizer"), steps["pre_tokenizer"], model.pop("byte_level", False)
    )
    vocab = model["vocab"].items() if isinstance(model["vocab"], dict) else ()
    names = {id_: token for token, id_ in vocab} | {one["id"]: one["content"] for one in added}
    steps["post_processor"] = [_template(step, names) for step in steps["post_processor"]]
    settings = {key: document.get(key) for key in ("truncation", "padding")}
    parts = {part: joined(part, steps[part]) for part in SEQUENCE_KEYS}
    return {"version": "1.0", **settings, "added_tokens": added, **parts, "model": model}


def _step(step: Json) -> Json:
    """With a plain string for a regex, and with the defaults that 1.0 leaves out."""
    if isinstance(regex := step.get("pattern", {}).get("Regex"), dict):
        if regex["syntax"] != "oniguruma" and not is_preset([regex["pattern"]]):
            raise Inexact(f"a regex with the syntax {regex['syntax']}")
        step = step | {"pattern": {"Regex": regex["pattern"]}}
    return _SPLIT_DEFAULTS | step if step["type"] == "Split" else step


def _pre_tokenizers(marking: Json | None, steps: list[Json], byte_level: bool) -> list[Json]:
    """1.0 has moved the marking of spaces to `piece_normalizer`, and the bytes to the model."""
    match marking:
        case None:
            return steps + [TO_BYTES] * byte_level
        case {"type": "PrefixSpace"} if byte_level and steps in (
            [],
            [split_step(*PATTERNS["gpt2"])],
        ):
            return [TO_BYTES | {"add_prefix_space": True, "use_regex": bool(steps)}]
        case {"type": "Metaspace", "replacement": marker, "prepend": scheme}:
            at_marks = {
                "type": "Split",
                "pattern": {"String": marker},
                "behavior": "MergedWithNext",
            }
            splits = steps[:1] == [_SPLIT_DEFAULTS | at_marks]
            metaspace = {"replacement": marker, "prepend_scheme": scheme, "split": splits}
            rest = [{"type": "Metaspace"} | metaspace, *steps[splits:], *[TO_BYTES] * byte_level]
            if marking.get("whitespace_match") == "only_space":
                return rest
            if marking.get("whitespace_match") == "any_unicode" and splits and scheme == "always":
                return [{"type": "WhitespaceSplit"}, *rest]
    raise Inexact(f"this piece_normalizer ({marking and marking.get('type')})")


def _template(step: Json, names: Mapping[int, str]) -> Json:
    """A post-processor that names its tokens, where 1.0 has only their ids."""
    if step["type"] != "TemplateProcessing":
        return step
    ids = {id_: None for piece in step["single"] + step["pair"] for id_ in piece.get("ids", ())}

    def pieces(template: list[Json]) -> list[Any]:
        return [
            {kind: {"id": name, "type_id": piece.get("type_id", 0)}}
            for piece in template
            for kind, name in [("SpecialToken", names[id_]) for id_ in piece.get("ids", ())]
            or [("Sequence", piece["seq"])]
        ]

    tokens = {names[id_]: {"id": names[id_], "ids": [id_], "tokens": [names[id_]]} for id_ in ids}
    templates = {key: pieces(step[key]) for key in ("single", "pair")}
    return step | templates | {"special_tokens": tokens}
