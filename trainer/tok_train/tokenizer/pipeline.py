"""The steps that text takes on its way to the model, as `tokenizers` JSON."""

import json
from collections.abc import Iterator, Mapping
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

from tokenizers import Tokenizer

from tok_train.runtime.json_files import Json

# The options of an entry in `added_tokens`.
TOKEN_FLAGS = ("special", "lstrip", "rstrip", "single_word", "normalized")

FUSE = {"type": "Fuse"}
STRIP_SPACE = {"type": "Strip", "content": " ", "start": 1, "stop": 0}


def split_step(pattern: str) -> Json:
    return {"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated", "invert": False}


def replace_step(pattern: str, content: str, kind: str = "String") -> Json:
    """A Replace normalizer or decoder. `kind` is "String" or "Regex"."""
    return {"type": "Replace", "pattern": {kind: pattern}, "content": content}


def space_decoder(marker: str, prepended: bool, byte_fallback: bool = True) -> Json | None:
    """Llama 2's decoder: it turns `marker` into spaces, and drops one that was `prepended`."""
    steps = [replace_step(marker, " "), *[{"type": "ByteFallback"}] * byte_fallback, FUSE]
    return joined("decoder", steps + [STRIP_SPACE] * prepended)


def declared_ids(step: Json) -> Iterator[tuple[str, int]]:
    """Each token that a post-processor step adds, with the id that the step gives it."""
    yield from ((step[key][0], step[key][1]) for key in ("cls", "sep") if key in step)
    for entry in step.get("special_tokens", {}).values():
        yield from zip(entry["tokens"], entry["ids"], strict=False)


def with_ids(post_processor: Json | None, ids: Mapping[str, int]) -> Json | None:
    """A copy in which each token that the post-processor adds has its id in `ids`."""
    copy = deepcopy(post_processor)
    for step in flattened(copy):
        for key in step.keys() & {"cls", "sep"}:
            step[key][1] = ids[step[key][0]]
        for entry in step.get("special_tokens", {}).values():
            entry["ids"] = [ids[token] for token in entry["tokens"]]
    return copy


def added_token(content: str) -> Json:
    """A special token's entry in `added_tokens`, without its id."""
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    return {"content": content, **flags, "special": True}


def framing_step(roles: Mapping[str, str], ids: Mapping[str, int]) -> Json:
    """The post-processor that puts the bos of `roles` before a text and its eos after it."""

    def framing(role: str) -> list[Json]:
        return [{"SpecialToken": {"id": roles[role], "type_id": 0}}] if role in roles else []

    single = [*framing("bos"), {"Sequence": {"id": "A", "type_id": 0}}, *framing("eos")]
    return {
        "type": "TemplateProcessing",
        "single": single,
        "pair": pair_template(single),
        "special_tokens": {
            name: {"id": name, "ids": [ids[name]], "tokens": [name]}
            for name in sorted(roles.values())
        },
    }


def pair_template(single: list[Json]) -> list[Json]:
    """Each text of a pair is framed like a single one, and the second has type id 1."""
    second = [
        {kind: part | {"type_id": 1} | ({"id": "B"} if kind == "Sequence" else {})}
        for entry in single
        for kind, part in entry.items()
    ]
    return single + second


# For each part of a tokenizer.json, the key under which a Sequence lists its steps.
SEQUENCE_KEYS = {
    "normalizer": "normalizers",
    "pre_tokenizer": "pretokenizers",
    "post_processor": "processors",
    "decoder": "decoders",
}


def flattened(component: Json | None) -> list[Json]:
    """The steps of a normalizer, pre-tokenizer, post-processor or decoder, without Sequences."""
    if component is None:
        return []
    if component.get("type") != "Sequence":
        return [component]
    return [
        step
        for key in SEQUENCE_KEYS.values()
        for part in component.get(key, [])
        for step in flattened(part)
    ]


def joined(part: str, steps: list[Json]) -> Json | None:
    """The reverse of `flattened`, for a `part` such as "normalizer"."""
    if len(steps) < 2:
        return steps[0] if steps else None
    return {"type": "Sequence", SEQUENCE_KEYS[part]: steps}


def bare_tokenizer(**parts: Any) -> Tokenizer:
    """A tokenizer with the given parts of a tokenizer.json, and an empty model unless given."""
    model = {"type": "BPE", "vocab": {}, "merges": []}
    return Tokenizer.from_str(json.dumps({"version": "1.0", "model": model} | parts))


def saved_steps(loaded: Tokenizer) -> Json:
    """The steps as `tokenizers` saves them today, with the defaults that older files leave out."""
    empty = bare_tokenizer()
    for part in SEQUENCE_KEYS:
        setattr(empty, part, getattr(loaded, part))
    return dict(json.loads(empty.to_str()))


def normalized(loaded: Tokenizer, text: str) -> str:
    return str(loaded.normalizer.normalize_str(text)) if loaded.normalizer else text


def pre_tokenized(loaded: Tokenizer, text: str) -> list[str]:
    """The words of a text that is normalized already."""
    splitter = loaded.pre_tokenizer
    return [word for word, _ in splitter.pre_tokenize_str(text)] if splitter else [text]


TO_BYTES = {
    "type": "ByteLevel",
    "add_prefix_space": False,
    "trim_offsets": True,
    "use_regex": False,
}
FROM_BYTES = TO_BYTES | {"add_prefix_space": True, "use_regex": True}
_CUTTING_KEYS = ("content", "single_word", "lstrip", "rstrip", "normalized")


@dataclass(frozen=True)
class Pipeline:
    """The steps that cut a document into words: added tokens, normalizers and pre-tokenizers."""

    normalizers: list[Json]
    pre_tokenizers: list[Json]
    # Entries of `added_tokens` without their ids. Text is cut at these, and they are left out.
    added_tokens: list[Json]

    @classmethod
    def of_document(cls, document: Json) -> "Pipeline":
        """The steps of a tokenizer.json, without its added tokens."""
        return cls(
            flattened(document.get("normalizer")), flattened(document.get("pre_tokenizer")), []
        )

    @property
    def byte_level(self) -> bool:
        return any(step["type"] == "ByteLevel" for step in self.normalizers + self.pre_tokenizers)

    def parts(self) -> Json:
        """Its entries in a tokenizer.json."""
        return {
            "normalizer": joined("normalizer", self.normalizers),
            "pre_tokenizer": joined("pre_tokenizer", self.pre_tokenizers),
        }

    def description(self) -> Json:
        """What count files store, to tell whether another pipeline gives the same words."""
        tokens = [{key: token[key] for key in _CUTTING_KEYS} for token in self.added_tokens]
        return {
            "normalizer": self.normalizers,
            "pre_tokenizer": self.pre_tokenizers,
            "special and added tokens": sorted(tokens, key=lambda token: token["content"]),
        }

    def space_marker(self) -> tuple[str, bool] | None:
        """The character that replaces spaces, and whether one is put before the text."""
        for step in self.pre_tokenizers:
            if step["type"] == "Metaspace":
                return step["replacement"], step.get("prepend_scheme") != "never"
        for step in self.normalizers:
            if " " in step.get("pattern", {}).values() and step["content"] == "▁":
                return "▁", any(other.get("prepend") in ("▁", " ") for other in self.normalizers)
        return None
