"""`base`: continue the merges of an existing tokenizer, whose ids all stay (arXiv 2512.03989)."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

from tok_train.corpus.batch import SourcePlan
from tok_train.corpus.sources import plan_source
from tok_train.counting.words import Words
from tok_train.merging.scripts import Scripts
from tok_train.methods.learner import Learner, Restrictions
from tok_train.methods.method import Extras, Method
from tok_train.methods.passes import describe_sources, first_pass
from tok_train.planning.from_tokenizer import carried_config, roles_in
from tok_train.planning.job import Job
from tok_train.planning.layout import Arrangement, Declared
from tok_train.planning.starting_point import StartingPoint
from tok_train.recipe.origin import Origin
from tok_train.recipe.schema import FIXED_BY_BASE, Base, Recipe
from tok_train.recipe.source import Source
from tok_train.recipe.steps import check_regex
from tok_train.runtime.errors import Key, KeyProblem, OutageError, RecipeError, TokTrainError
from tok_train.runtime.json_files import Json, json_bytes
from tok_train.runtime.resources import Resources
from tok_train.storage.folder import TokenizerFolder
from tok_train.tokenizer.finished import FinishedTokenizer, load_repeatable

_KEY = ("base",)
_BUILT_IN_TEXT = Path(__file__).with_name("old_text.txt")
_OLD_TEXT_BYTES = 2_000_000


class Continued(Method):
    def __init__(self, settings: Base, origin: Origin) -> None:
        self._settings = settings
        self._origin = origin
        self._old_text: SourcePlan | None = None

    @classmethod
    def for_recipe(cls, recipe: Recipe, origin: Origin) -> Method | None:
        if not recipe.base:
            return None
        clashes: list[Key] = [(key,) for key in FIXED_BY_BASE if key in recipe.model_fields_set]
        if recipe.model.byte_fallback:
            clashes.append(("model", "byte_fallback"))
        if clashes:
            raise KeyProblem(clashes[0], "`base` brings its own pipeline. Remove this key.")
        _check_scripts(recipe.base.scripts)
        return cls(recipe.base, origin)

    def adjust(self, start: StartingPoint) -> StartingPoint:
        name = self._settings.tokenizer
        try:
            folder = TokenizerFolder.find(name, self._origin.folder("base", "tokenizer"))
            base = folder.require_bpe().resaved()
        except OutageError:
            raise
        except TokTrainError as error:
            raise KeyProblem(_KEY, str(error)) from None
        for affix in ("continuing_subword_prefix", "end_of_word_suffix"):
            if base.model[affix]:
                raise KeyProblem(_KEY, f"{name} has a {affix}, which training cannot continue.")
        if list(base.ids.values()) != list(range(len(base.ids))):
            raise KeyProblem(
                _KEY, f"the ids of {name} have gaps or doubles; `tok-train verify` lists them."
            )
        self._document = base.document
        added = {
            token: {key: value for key, value in entry.items() if key != "id"}
            for token, entry in base.added.items()
        }
        return StartingPoint(
            base.pipeline,
            base.document["decoder"],
            tokens=[Declared(token, "base", _KEY, added.get(token)) for token in base.ids],
            merges=base.model["merges"],
            model=base.model,
            post_processor=base.document["post_processor"],
            roles=roles_in(folder),
            config=carried_config(folder),
            free_slots=frozenset(folder.manifest.reserved_free if folder.manifest else ()),
        )

    def prepare(self, job: Job) -> None:
        if path := self._settings.old_text:
            key, source = ("base", "old_text"), Source(path=path, limit=_OLD_TEXT_BYTES)
            try:
                self._old_text = plan_source(source, self._origin.folder(*key), job.reporter)
            except RecipeError as error:
                raise KeyProblem(key, str(error)) from None

    def learn(self, job: Job, learner: Learner, resources: Resources) -> Json:
        scripts = Scripts(self._settings.scripts) if self._settings.scripts else None
        # With `ignore_merges`, a word that is in the vocabulary is taken whole, without merging.
        whole = set(learner.texts()) if job.plan.start.model["ignore_merges"] else set()

        def worth_learning(words: Words) -> Words:
            if scripts:
                words = scripts.words_in(words)
            if whole:
                is_new = (word not in whole for word, _ in words.items())
                words = words.where(np.fromiter(is_new, np.bool_))
            return words

        restrictions = Restrictions(
            words=worth_learning,
            accepts=scripts.accepts if scripts else None,
            characters=scripts.members if scripts else None,
        )
        with first_pass(job, resources) as counted:
            learner.learn(counted, restrictions)
        return {"sources": describe_sources(counted)}

    def extras(self, learner: Learner, ids: Arrangement, result: FinishedTokenizer) -> Extras:
        """How to initialise the new embeddings, and how much old text now encodes differently."""
        base = load_repeatable(self._document | {"post_processor": None})
        change = _measure_change(base, load_repeatable(result.document), self._old_text)
        return Extras(
            {"new_tokens.json": json_bytes(_old_ids_of_new_tokens(base, learner, ids))},
            {"base": {"vocab_size": learner.inherited, "old_text": change}},
        )


def _check_scripts(names: list[str]) -> None:
    for number, name in enumerate(names):
        key = ("base", "scripts", number)
        try:
            check_regex(rf"\p{{{name}}}" if re.fullmatch(r"[A-Za-z_]+", name) else "", key)
        except KeyProblem:
            raise KeyProblem(
                key, f"{name!r} is not a Unicode script. Write it like Cyrillic, Han or Devanagari."
            ) from None


def _old_ids_of_new_tokens(
    base: Tokenizer, learner: Learner, ids: Arrangement
) -> dict[str, list[int]]:
    """By new id. Empty for a symbol that the base drops; fillers are left out."""
    parts = {token: [number] for number, token in enumerate(learner.tokens[: learner.inherited])}
    for symbol in learner.alphabet:
        parts[symbol] = [token.id for token in base.model.tokenize(symbol)]
    tokens = learner.tokens
    for left, right, result in learner.merges:
        if result >= learner.inherited:
            parts[tokens[result]] = parts[tokens[left]] + parts[tokens[right]]
    return {
        str(number): parts[token] if token in parts else base.encode(token).ids
        for number, token in enumerate(ids.tokens)
        if ids.kinds[number] not in ("base", "filler")
    }


def _measure_change(base: Tokenizer, extended: Tokenizer, plan: SourcePlan | None) -> Json:
    totals = dict.fromkeys(("lines", "changed_lines", "tokens_before", "tokens_after"), 0)
    for lines in _lines(plan):
        for before, after in zip(
            base.encode_batch_fast(lines),
            extended.encode_batch_fast(lines, add_special_tokens=False),
            strict=True,
        ):
            totals["lines"] += 1
            totals["changed_lines"] += before.ids != after.ids
            totals["tokens_before"] += len(before)
            totals["tokens_after"] += len(after)
    return {"text": plan.label if plan else "built-in sample"} | totals


def _lines(plan: SourcePlan | None) -> Iterator[list[str]]:
    if plan is None:
        yield _BUILT_IN_TEXT.read_text(encoding="utf-8").splitlines(keepends=True)
        return
    for batch in plan.batches():
        lines = [line for text in batch.texts() for line in text.splitlines(keepends=True)]
        yield from (lines[start : start + 2000] for start in range(0, len(lines), 2000))
