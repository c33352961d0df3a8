"""Works out and checks everything that follows from a recipe, before any text is read."""

import json
from collections.abc import Collection, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property

from tok_train.planning.forbidden import forbidden_tests
from tok_train.planning.layout import Arrangement, Layout
from tok_train.planning.post_processing import post_processor
from tok_train.planning.starting_point import StartingPoint
from tok_train.recipe.origin import Origin
from tok_train.recipe.schema import Recipe
from tok_train.runtime.errors import KeyProblem, at_key
from tok_train.runtime.json_files import Json
from tok_train.runtime.text import nearest
from tok_train.tokenizer.affixes import Affixes
from tok_train.tokenizer.byte_alphabet import BYTE_ALPHABET
from tok_train.tokenizer.chat import load_template
from tok_train.tokenizer.config import content_of, role_keys, token_entries, tokenizer_config
from tok_train.tokenizer.finished import FinishedTokenizer
from tok_train.tokenizer.normal_form import for_learning
from tok_train.tokenizer.transformers_classes import (
    LLAMA,
    class_is_exact,
    class_named,
    framing_flags,
    outer_tokens,
    unmet_llama_needs,
)

_CONFIG_KEY = ("output", "tokenizer_config")


class Plan:
    """The id layout, pipelines and config of `recipe`, trained from `start`.

    Raises KeyProblem for keys that are each valid, but contradict each other.
    """

    def __init__(self, recipe: Recipe, origin: Origin, start: StartingPoint) -> None:
        self.recipe = recipe
        self.origin = origin
        self.start = start
        self.byte_level = start.pipeline.byte_level
        self.affixes = Affixes.of_model(start.model)
        self._check_model()
        if self.affixes:
            self._check_affixes()
        self.layout = Layout(recipe, self.byte_level, start.tokens)
        # The symbols that are known before any text is read: for bytes, all of them.
        self.alphabet = self.affixes.in_every_form(
            BYTE_ALPHABET if self.byte_level else sorted(start.characters)
        )
        self.layout.room(self.alphabet)
        self.forbidden = forbidden_tests(recipe.forbidden_tokens, start.pipeline)
        self.roles = self._roles()
        slots = {one.content for one in self.layout.declared.values() if one.kind == "reserved"}
        # The reserved slots that have no real name yet.
        self.free_slots = slots.union(start.folder.reserved if start.folder else ())
        pipeline = replace(start.pipeline, added_tokens=self.layout.added_tokens)
        # The pipeline of the first pass over the corpus, and the one that goes in the file.
        self.learning = for_learning(pipeline)
        steps = start.exported_pre_tokenizers or pipeline.pre_tokenizers
        self.exported = replace(pipeline, pre_tokenizers=steps)
        self._given_config = self._config_keys()
        _check_config(self.outline, self.config(self.outline), self._given_config)
        if "inexact" not in recipe.allow and "tokenizer_class" in self._given_config:
            _check_class(self.outline, self.config(self.outline))

    def without(self, tokens: Collection[str]) -> "Plan":
        """A plan in which new tokens take the ids of these inherited ones."""
        new = copy(self)
        new.layout = self.layout.without(tokens)
        return new

    @cached_property
    def outline(self) -> FinishedTokenizer:
        """The tokenizer without its vocabulary."""
        ids = self.layout.added_ids()
        added = [{"id": ids[token["content"]]} | token for token in self.layout.added_tokens]
        return self.tokenizer(Arrangement([], [], added), [])

    def tokenizer(self, ids: Arrangement, merges: Sequence[tuple[str, str]]) -> FinishedTokenizer:
        fallback = self.recipe.model.byte_fallback
        unknown = None if self.byte_level else self.roles.get("unk")
        fuses = fallback if self.recipe.model.fuse_unk is None else self.recipe.model.fuse_unk
        model = {"unk_token": unknown, "fuse_unk": fuses, "byte_fallback": fallback}
        return FinishedTokenizer.of(
            dict(zip(ids.tokens, range(len(ids.tokens)), strict=True)),
            merges,
            added=ids.added_tokens,
            model=model | self.start.model,
            post_processor=post_processor(
                self.recipe, self.roles, ids.added_ids, self.start.folder
            ),
            decoder=self.start.decoder,
            **self.exported.parts(),
        )

    def config(self, tokenizer: FinishedTokenizer) -> Json:
        """tokenizer_config.json."""
        # A base's config may say null for a role that the recipe sets.
        keys = self.start.config | role_keys(self.roles)
        if "chat_template" in self._given_config:
            keys.pop("response_template", None)  # It describes the base's template.
        keys |= self._given_config
        return tokenizer_config(tokenizer, self.roles, self.free_slots, keys)

    def _check_model(self) -> None:
        model = self.recipe.model
        for key in ("byte_fallback", "fuse_unk", "alphabet_limit", "initial_alphabet"):
            if self.byte_level and getattr(model, key):
                raise KeyProblem(
                    ("model", key), "this needs `alphabet: characters`. Set that, or remove it."
                )
        if model.byte_fallback_at is not None and not model.byte_fallback:
            raise KeyProblem(("model", "byte_fallback_at"), "this needs `byte_fallback: true`.")
        if self.start.tokens and self.byte_level and model.alphabet == "characters":
            raise KeyProblem(("model", "alphabet"), "the base is byte-level. Remove this key.")

    def _check_affixes(self) -> None:
        name = "end_of_word_suffix" if self.affixes.suffix else "continuing_subword_prefix"
        key = ("base",) if self.start.tokens else ("model", name)
        pipeline = self.start.pipeline
        if self.affixes.are_ambiguous:
            raise KeyProblem(
                key,
                "with these two affixes, a token could be read in two ways. Use a suffix of two or "
                "more characters that does not start as the prefix ends.",
            )
        if self.recipe.model.byte_fallback:
            raise KeyProblem(
                key, "byte fallback would spell out the marker as text. Use `alphabet: bytes`."
            )
        if self.start.exported_pre_tokenizers or for_learning(pipeline) != pipeline:
            raise KeyProblem(
                key,
                "the words must be the same in training and in use, which they are not with "
                "`superwords`, or with a pipeline that marks spaces but does not split at them.",
            )

    def _roles(self) -> dict[str, str]:
        specials = [token["content"] for token in self.layout.added_tokens if token["special"]]
        given = self.recipe.roles.model_dump(exclude_none=True)
        for role, token in given.items():
            if token not in specials:
                raise KeyProblem(
                    ("roles", role),
                    f"{token!r} is not a special token. Put it in `special_tokens`. "
                    f"{nearest(token, specials)}",
                )
        inherited = self.start.folder.roles.items() if self.start.folder else ()
        return {role: token for role, token in inherited if token in specials} | given

    def _config_keys(self) -> Json:
        output = self.recipe.output
        try:
            text = json.dumps(output.tokenizer_config, allow_nan=False, ensure_ascii=False).encode()
        except (TypeError, ValueError) as error:
            raise KeyProblem(_CONFIG_KEY, f"JSON cannot hold it: {error}.") from None
        keys: Json = json.loads(text)
        if output.chat_template:
            key = ("output", "chat_template")
            with at_key(*key):
                given = output.model_dump()["chat_template"]
                has_bos = "bos" in outer_tokens(self.outline)
                keys["chat_template"] = load_template(given, self.origin.paths.get(key), has_bos)
        return keys


def _check_config(tokenizer: FinishedTokenizer, config: Json, given: Json) -> None:
    """Raise KeyProblem if `config`, made with the recipe's keys `given`, contradicts the file."""
    if "added_tokens_decoder" in given:
        raise KeyProblem(
            (*_CONFIG_KEY, "added_tokens_decoder"), "this follows from the recipe. Remove it."
        )
    for key, entry in token_entries(given):
        if (token := content_of(entry)) not in tokenizer.added:
            raise KeyProblem(
                (*_CONFIG_KEY, key),
                f"transformers would give {token or entry!r} a new id. Put it in special_tokens.",
            )
    for key, adds in framing_flags(tokenizer).items():
        if given.get(key, adds) != adds:
            setting = key.removesuffix("_token")
            raise KeyProblem(
                (*_CONFIG_KEY, key),
                f"tokenizer.json would not agree. Set `{setting}` in the recipe instead.",
            )
    has_space = any(step.get("add_prefix_space") for step in tokenizer.pre_tokenizers)
    if config.get("add_prefix_space", has_space) != has_space:
        raise KeyProblem((*_CONFIG_KEY, "add_prefix_space"), "set this in `pre_tokenizer` instead.")


def _check_class(tokenizer: FinishedTokenizer, config: Json) -> None:
    """Refuse a class that is known to build another pipeline. The gate tries any other class."""
    key, known = (*_CONFIG_KEY, "tokenizer_class"), class_named(config["tokenizer_class"])
    if known is LLAMA and (unmet := unmet_llama_needs(tokenizer, config)):
        raise KeyProblem(
            key,
            f"this class gives the ids of tokenizer.json only with {'; '.join(unmet)}. "
            "Set that, or remove the class.",
        )
    if known and known.split and not class_is_exact(known, tokenizer, config):
        steps = " and ".join([f"the pre_tokenizer {known.split}", *known.normalizers])
        raise KeyProblem(
            key,
            f"transformers would give other ids: this class has {steps}, and roles and a "
            "post-processor of its own. Remove the class, or set `allow: [inexact]`.",
        )
