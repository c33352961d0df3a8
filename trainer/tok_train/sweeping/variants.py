"""The variants of a sweep: every combination of some keys' values, with its name and folder."""

import json
import math
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from hashlib import sha256
from itertools import combinations, product
from os.path import commonprefix
from typing import Any

import yaml

from tok_train.recipe.origin import GIVEN
from tok_train.recipe.settings import plain_values
from tok_train.recipe.yaml_reader import read_yaml
from tok_train.runtime.errors import RecipeError
from tok_train.runtime.redaction import redacted
from tok_train.runtime.text import printable, quoted

MOST_VARIANTS = 200
_PLAIN_VALUE = re.compile(r"[A-Za-z0-9][A-Za-z0-9.-]{0,23}")
_LONGEST_VALUE = 24
# A longer one is data that Python gave, such as the lines of a dev set.
_LONGEST_SETTING = 2000


class Typed(str):
    """A value's YAML, as typed after --vary. The key decides whether `no` is false or text."""


@dataclass
class Combination:
    # By dotted key: each value as it was given, and as the recipe has read it.
    given: dict[str, Any]
    settings: dict[str, Any] = field(default_factory=dict)
    # From what differs among the variants, such as "target=1.8, temperature=1".
    name: str = ""
    warnings: list[str] = field(default_factory=list)
    # Why `train` would not write it.
    refusal: str | None = None

    @property
    def changes(self) -> list[str | Mapping[str, Any]]:
        """For `load_recipe`."""
        pairs = self.given.items()
        return [f"{key}={one}" if isinstance(one, Typed) else {key: one} for key, one in pairs]

    @property
    def folder(self) -> str:
        """Unlike `name`, it does not depend on the other variants, so a sweep can be extended."""
        return "_".join(map(_in_folder_name, self.given.values(), self.settings.values()))

    def differs_only_in_seeds(self, other: "Combination") -> bool:
        own, theirs = dict(_leaves(self.settings)), dict(_leaves(other.settings))
        return all(key.endswith(".seed") or own.get(key) == theirs.get(key) for key in own | theirs)


def parse_vary(arguments: Sequence[str]) -> dict[str, list[Typed]]:
    """The values of `--vary` by key. They are the entries of a YAML list.

    >>> parse_vary(["parity=null,{after: 9_000}"])
    {'parity': ['null', '{after: 9_000}']}
    """
    vary: dict[str, list[Typed]] = {}
    for argument in arguments:
        key, _, values = argument.partition("=")
        if not (key and values):
            raise RecipeError(f"--vary {quoted(argument)}: write it like vocab_size=32000,64000.")
        if key in vary:
            raise RecipeError(f"--vary {key} is given twice. List all its values in one.")
        text = f"[{values}]"
        try:
            is_list = isinstance(read_yaml(text, key).value, list)
        except RecipeError:
            is_list = False
        if not is_list:
            raise RecipeError(
                f"--vary {key}: {quoted(values)} is not a list of YAML values. Separate them with "
                f"commas, and quote each token, glob or regex: --vary \"{key}='a,b','*.c'\"."
            )
        parsed: Any = yaml.compose(text, Loader=yaml.SafeLoader)
        vary[key] = [Typed(text[one.start_mark.index : one.end_mark.index]) for one in parsed.value]
    return vary


def variants_of(vary: Mapping[str, Sequence[Any]]) -> list[Combination]:
    """Every combination. The last key changes fastest."""
    if not isinstance(vary, Mapping) or not vary:
        raise RecipeError("give at least one key to vary, such as --vary vocab_size=32000,64000.")
    for key, values in vary.items():
        if not isinstance(values, list | tuple | range) or not values:
            raise RecipeError(f"--vary {key}: give a list of one or more values.")
    for outer, inner in combinations(sorted(vary), 2):
        if inner.startswith(f"{outer}."):
            raise RecipeError(f"--vary {inner} is a part of --vary {outer}. Vary only one of them.")
    if (count := math.prod(map(len, vary.values()))) > MOST_VARIANTS:
        raise RecipeError(
            f"that makes {count:,} variants, and a sweep takes at most {MOST_VARIANTS}. Vary fewer "
            "keys or values. The size curve of `eval` gives the smaller sizes without training."
        )
    return [Combination(dict(zip(vary, one, strict=True))) for one in product(*vary.values())]


def assignments(changes: Sequence[str | Mapping[str, Any]]) -> Iterator[str]:
    """Each change as the KEY=VALUE of `--set`."""
    for one in changes:
        yield from [one] if isinstance(one, str) else (f"{key}={_json(one[key])}" for key in one)


def training_command(recipe: str | None, changes: Sequence[str | Mapping[str, Any]]) -> str:
    """What trains the file `recipe` with these changes; with None, a recipe and text in Python."""
    texts = redacted(list(assignments(changes)))
    if recipe is None or any(len(text) > _LONGEST_SETTING or GIVEN in text for text in texts):
        texts = [text if len(text) <= _LONGEST_SETTING else f"{text[:60]}…" for text in texts]
        return f"tok_train.train(recipe, corpus, set={texts!r})"
    flags = (word for text in texts for word in ("--set", text))
    return shlex.join(["tok-train", "train", recipe, *flags])


def give_names(variants: list[Combination]) -> None:
    """Name variants whose `settings` are known, each by the values that set it apart."""
    parts: list[dict[str, Any]] = [{} for _ in variants]
    for key in variants[0].settings:
        order = list(dict.fromkeys(id(one.given[key]) for one in variants))
        for one in variants:  # An object has no text to be named by, so it gets a number.
            if GIVEN in _json(one.settings[key]):
                one.settings[key] = f"given-{order.index(id(one.given[key])) + 1}"
        values = [dict(_leaves({key: redacted(one.settings[key])})) for one in variants]
        if any(value != values[0] for value in values) or len(variants) == 1:
            inner = [value for value in values if key not in value]
            for own, value in zip(parts, values, strict=True):
                differing = {k: v for k, v in value.items() if any(o.get(k) != v for o in inner)}
                own |= differing or value
    keys = list(dict.fromkeys(key for own in parts for key in own))
    texts = {key: _distinct_texts([own[key] for own in parts if key in own]) for key in keys}
    short = dict(zip(keys, _short_keys(keys), strict=True))
    names = [", ".join(f"{short[k]}={texts[k][_json(own[k])]}" for k in own) for own in parts]
    # Some file systems ignore letter case.
    folders = [variant.folder.lower() for variant in variants]
    for variant, name, folder in zip(variants, names, folders, strict=True):
        if folders.count(folder) > 1:
            raise RecipeError(f"the variant {variant.folder} is given twice. List each value once.")
        variant.name = name if names.count(name) == 1 else variant.folder


def _leaves(values: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """The values that hold no mapping, by dotted key."""
    for key, value in values.items():
        if isinstance(value, list) and any(isinstance(entry, dict) for entry in value):
            value = dict(enumerate(value))
        if isinstance(value, dict) and value:
            yield from _leaves(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _short_keys(keys: list[str]) -> list[str]:
    """Each key's last part, if that tells it from the others. A source keeps its name.

    >>> _short_keys(["parity.target", "corpus.code.share", "corpus.0.seed", "corpus.1.seed"])
    ['target', 'code.share', 'corpus.0.seed', 'corpus.1.seed']
    """
    ends = [re.sub(r"^(corpus\.(?=\D)|.*\.(?=\D))", "", key) for key in keys]
    return [end if ends.count(end) == 1 else key for key, end in zip(keys, ends, strict=True)]


def _distinct_texts(values: list[Any]) -> dict[str, str]:
    """A short text for each value, by its JSON. Long ones start just before they differ.

    >>> list(_distinct_texts([None, "a" * 40 + "b", "a" * 40 + "c"]).values())
    ['null', '…aaaaaaaaaaaab', '…aaaaaaaaaaaac']
    """
    texts = {_json(one): one if isinstance(one, str) else _json(one) for one in values}
    long = [text for text in texts.values() if len(text) > _LONGEST_VALUE]
    shared = len(commonprefix(long)) if len(long) > 1 else 0  # noqa: RUF071
    start = max(shared - _LONGEST_VALUE // 2, 0)
    end = start + _LONGEST_VALUE
    short = {text: "…" * bool(start) + text[start:end] + "…" * (len(text) > end) for text in long}
    return {key: printable(short.get(text, text)) for key, text in texts.items()}


def _in_folder_name(given: Any, value: Any) -> str:
    """
    >>> [_in_folder_name(None, value) for value in (32000, None, {"target": 1.8})]
    ['32000', 'null', 'target-1.8-2d3af2']
    """
    text = value if isinstance(value, str) else _json(value)
    typed = given if isinstance(given, Typed) else text
    if plain := next(filter(_PLAIN_VALUE.fullmatch, (typed, text)), None):
        return plain
    words = "-".join(re.findall(r"[A-Za-z0-9][A-Za-z0-9.]*", redacted(text)))
    suffix = sha256(json.dumps(value, default=str).encode()).hexdigest()[:6]
    return f"{words[:16].rstrip('-')}-{suffix}".lstrip("-")


def _json(value: Any) -> str:
    return json.dumps(plain_values(value), ensure_ascii=False, default=lambda _: GIVEN)
