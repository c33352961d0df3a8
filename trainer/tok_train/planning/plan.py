"""All that follows from a recipe alone, worked out and checked before any text is read."""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from tok_train.planning.config import tokenizer_config
from tok_train.planning.layout import Arrangement, Layout
from tok_train.planning.post_processing import post_processor
from tok_train.recipe.loading import Origin
from tok_train.recipe.pipeline import recipe_decoder, recipe_pipeline
from tok_train.recipe.schema import Recipe
from tok_train.recipe.steps import check_regex
from tok_train.runtime.errors import KeyProblem, TokTrainError
from tok_train.runtime.json_files import Json
from tok_train.runtime.text import nearest
from tok_train.tokenizer.byte_alphabet import BYTE_ALPHABET
from tok_train.tokenizer.pipeline import Pipeline

if TYPE_CHECKING:
    from tok_train.methods.base import BaseTokenizer


class Blueprint:
    """Raises KeyProblem for keys that are right by themselves, but not together."""

    def __init__(self, recipe: Recipe, origin: Origin) -> None:
        self.recipe = recipe
        self.origin = origin
        self.base: BaseTokenizer | None = None
        if recipe.base:
            from tok_train.methods.base import open_base

            self.base = open_base(recipe, recipe.base, origin.folder("base", "tokenizer"))
        steps = Pipeline.of_document(self.base.document) if self.base else recipe_pipeline(recipe)
        self.byte_level = steps.byte_level
        self._check_model()
        self.layout = Layout(recipe, self.byte_level, self.base.tokens if self.base else ())
        self.roles = self._roles()

        # What goes in the file, and what the first pass over the corpus uses.
        self.exported = replace(steps, added_tokens=self.layout.added_tokens)
        self.learning = self.exported.for_learning()
        if recipe.superwords:
            self._check_superwords(recipe.superwords.merges)
            check_regex(recipe.superwords.pattern, ("superwords", "pattern"))
            self.exported = self.exported.loosened(recipe.superwords.pattern)
        self._decoder = (
            self.base.document["decoder"] if self.base else recipe_decoder(recipe, steps)
        )
        self._given_config = self._config_keys()
        self.config(self.outline())
        self._check_template()

    def outline(self) -> Json:
        """tokenizer.json without its vocabulary."""
        ids = self.layout.added_ids()
        added = [{"id": ids[token["content"]]} | token for token in self.layout.added_tokens]
        return self.document(Arrangement([], [], added), [])

    def document(self, ids: Arrangement, merges: Sequence[tuple[str, str]]) -> Json:
        fallback = self.recipe.model.byte_fallback
        model = {
            "type": "BPE",
            "dropout": None,
            "unk_token": None if self.byte_level else self.roles.get("unk"),
            "continuing_subword_prefix": None,
            "end_of_word_suffix": None,
            "fuse_unk": fallback,
            "byte_fallback": fallback,
            "ignore_merges": False,
        }
        inherited: Json = (
            self.base.document if self.base else {"model": model, "post_processor": None}
        )
        vocab = {token: number for number, token in enumerate(ids.tokens)}
        return {
            "version": "1.0",
            "truncation": None,
            "padding": None,
            "added_tokens": ids.added_tokens,
            **self.exported.parts(),
            "post_processor": post_processor(
                self.recipe, self.roles, ids.added_ids, inherited["post_processor"]
            ),
            "decoder": self._decoder,
            "model": inherited["model"] | {"vocab": vocab, "merges": merges},
        }

    def config(self, document: Json) -> Json:
        return tokenizer_config(document, self.roles, self._given_config)

    def _check_model(self) -> None:
        model = self.recipe.model
        for key in ("byte_fallback", "alphabet_limit"):
            if self.byte_level and getattr(model, key):
                raise KeyProblem(
                    ("model", key), "this needs `alphabet: characters`. Set that, or remove it."
                )
        if self.base and self.byte_level and model.alphabet == "characters":
            raise KeyProblem(("model", "alphabet"), "the base is byte-level. Remove this key.")

    def _check_superwords(self, merges: int) -> None:
        steps = self.exported.pre_tokenizers
        if not steps or steps[-1]["type"] != "ByteLevel" or self.exported.space_marker():
            raise KeyProblem(("superwords",), "this needs `alphabet: bytes`, and no Metaspace.")
        if merges > (room := self.layout.room(BYTE_ALPHABET)):
            raise KeyProblem(
                ("superwords", "merges"),
                f"`vocab_size` has room for {room:,} merges in all. Set fewer.",
            )
        for number, source in enumerate(self.recipe.corpus):
            if source.counts:
                raise KeyProblem(
                    ("corpus", number, "counts"),
                    "`superwords` splits the text again. Name the text itself.",
                )

    def _roles(self) -> dict[str, str]:
        specials = [token["content"] for token in self.layout.added_tokens if token["special"]]
        given = self.recipe.roles.model_dump(exclude_none=True)
        for role, token in given.items():
            if token not in specials:
                raise KeyProblem(
                    ("roles", role),
                    f"{token!r} is not in `special_tokens`. {nearest(token, specials)}",
                )
        inherited = self.base.roles.items() if self.base else ()
        return {role: token for role, token in inherited if token in specials} | given

    def _config_keys(self) -> Json:
        output = self.recipe.output
        try:
            text = json.dumps(output.tokenizer_config, allow_nan=False, ensure_ascii=False).encode()
        except (TypeError, ValueError) as error:
            raise KeyProblem(
                ("output", "tokenizer_config"), f"JSON cannot hold it: {error}."
            ) from None
        keys: Json = (self.base.config if self.base else {}) | json.loads(text)
        if output.chat_template:
            from tok_train.tokenizer.chat import load_template

            key = ("output", "chat_template")
            try:
                keys["chat_template"] = load_template(
                    output.chat_template, self.origin.folder(*key)
                )
            except TokTrainError as error:
                raise KeyProblem(key, str(error)) from None
        return keys

    def _check_template(self) -> None:
        output = self.recipe.output
        if not output.chat_template and "chat_template" not in output.tokenizer_config:
            return
        from tok_train.tokenizer.chat import check_template, templates_in

        config = self.config(self.outline())
        try:
            for template in templates_in(config).values():
                check_template(template, config, self.layout.added_ids())
        except TokTrainError as error:
            raise KeyProblem(("output", "chat_template"), str(error)) from None
