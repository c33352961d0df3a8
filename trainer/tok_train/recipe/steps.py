"""A recipe's normalizer, pre-tokenizer, post-processor and decoder steps, as checked JSON."""

import json
import re
from typing import Any

import tokenizers
from tokenizers import Regex

from tok_train.runtime.errors import Key, KeyProblem, library_errors
from tok_train.runtime.json_files import Json
from tok_train.runtime.text import nearest
from tok_train.tokenizer.pipeline import SEQUENCE_KEYS, bare_tokenizer, split_step
from tok_train.tokenizer.presets import PRESETS

_MODULES = {
    "normalizer": tokenizers.normalizers,
    "pre_tokenizer": tokenizers.pre_tokenizers,
    "post_processor": tokenizers.processors,
    "decoder": tokenizers.decoders,
}
STEP_KEYS = tuple(_MODULES)
_NOT_STEPS = {"Normalizer", "PreTokenizer", "PostProcessor", "Decoder", "DecodeStream"}
# Defaults are read from an instance of the class, but these classes need arguments to make one.
_DEFAULTS: dict[str, Json] = {
    "Split": {"behavior": "Isolated", "invert": False},
    "RobertaProcessing": {"trim_offsets": True, "add_prefix_space": True},
}
_OLD_KEYS = {"add_prefix_space", "str_rep"}


def step_classes(part: str) -> list[str]:
    return [name for name in dir(_MODULES[part]) if name[0].isupper() and name not in _NOT_STEPS]


def resolve_steps(part: str, given: list[Any]) -> list[Json]:
    """The recipe's value for `part`, such as "normalizer", as a flat list of `tokenizers` JSON."""
    return [step for index, item in enumerate(given) for step in _steps(part, item, (part, index))]


def check_regex(pattern: Any, key: Key) -> None:
    if not isinstance(pattern, str) or not pattern:
        raise KeyProblem(key, "expected a regex. Put it in 'single quotes'.")
    try:
        Regex(pattern)
    except Exception as error:
        raise KeyProblem(
            key, f"this regex does not compile: {error}. The syntax is Oniguruma's."
        ) from None


def check_split(pattern: Any, key: Key) -> None:
    """Also refuse a repeat that was pasted from tiktoken, where it means something else."""
    check_regex(pattern, key)
    if found := re.search(r"(?<!\\)(?<!\\[pPx])(\{\d+,?\d*\})\+", pattern):
        raise KeyProblem(
            key,
            f"in tiktoken, X{found[0]} is possessive, but `tokenizers` reads it as a repeat, so a "
            f"run of any length would stay whole. Write X{found[1]} for the first, or "
            f"(?:X{found[1]})+ for the second.",
        )


def _steps(part: str, item: Any, key: Key) -> list[Json]:
    members = SEQUENCE_KEYS[part]
    presets = PRESETS if part == "pre_tokenizer" else {"none": []}
    classes = step_classes(part)
    if isinstance(item, str):
        if item in presets:
            return presets[item]
        by_lower_case = {name.lower(): name for name in classes}
        if item.lower() not in by_lower_case:
            hint = " For a regex, write {split: '...'}." if part == "pre_tokenizer" else ""
            advice = nearest(item, [*classes, *presets])
            raise KeyProblem(key, f"unknown {part} {item!r}. {advice}{hint}")
        item = {"type": by_lower_case[item.lower()]}
    if not isinstance(item, dict):
        raise KeyProblem(key, f"expected a name or {{type: ...}}, found {item!r}.")
    if part == "pre_tokenizer" and list(item) == ["split"]:
        check_split(item["split"], (*key, "split"))
        return [split_step(item["split"])]
    if "type" not in item:
        hint = " `split` takes no other keys; {type: Split} does." if "split" in item else ""
        raise KeyProblem(key, f"a step needs a `type`.{hint}")
    if item["type"] not in classes:
        raise KeyProblem((*key, "type"), f"unknown {part}. {nearest(item['type'], classes)}")
    if item["type"] == "Sequence":
        if set(item) != {"type", members} or not isinstance(item[members], list):
            raise KeyProblem(key, f"a Sequence has one other key, the list `{members}`.")
        inner = enumerate(item[members])
        return [
            step for index, member in inner for step in _steps(part, member, (*key, members, index))
        ]
    return [_checked(part, item, key)]


def _defaults(part: str, kind: str) -> Json:
    try:
        return dict(json.loads(getattr(_MODULES[part], kind)().__getstate__()))
    except TypeError:
        return _DEFAULTS.get(kind, {})


def _checked(part: str, step: Json, key: Key) -> Json:
    """The step as `tokenizers` writes it back. Unknown keys, which it ignores, are refused."""
    kind = step["type"]
    if kind in ("Split", "Replace"):
        pattern = step.get("pattern")
        if not isinstance(pattern, dict) or list(pattern) not in (["Regex"], ["String"]):
            raise KeyProblem((*key, "pattern"), "write {Regex: '...'} or {String: '...'}.")
        if "Regex" in pattern:
            check_split(pattern["Regex"], (*key, "pattern", "Regex"))
    defaults = _defaults(part, kind)
    if kind == "Metaspace" and step.get("add_prefix_space") is False:
        defaults["prepend_scheme"] = "never"
    example = f" Its defaults are {json.dumps(defaults, ensure_ascii=False)}." if defaults else ""
    with library_errors(
        lambda reason: KeyProblem(
            key,
            f"`tokenizers` rejects this {kind} ({reason.split(' at line ')[0]}). Spell its keys "
            f"and values as in a tokenizer.json.{example}",
        )
    ):
        loaded: Json = json.loads(bare_tokenizer(**{part: defaults | step}).to_str())[part]
    if loaded["type"] != kind:
        raise KeyProblem(key, f"`tokenizers` reads this as {loaded['type']}. Check its keys.")
    for name in step:
        if name not in loaded and not (kind == "Metaspace" and name in _OLD_KEYS):
            raise KeyProblem((*key, name), f"{kind} has no such key. {nearest(name, loaded)}")
    return loaded
