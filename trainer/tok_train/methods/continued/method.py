"""`base`: continue the merges of an existing tokenizer (arXiv 2512.03989)."""

import re

import numpy as np

from tok_train.corpus.batch import TextSource
from tok_train.corpus.sources.opening import open_source
from tok_train.counting.counted import Counted
from tok_train.counting.words import Words
from tok_train.methods.continued.old_text import built_in_sample, compare_old_text
from tok_train.methods.continued.replacement import Replacement
from tok_train.methods.continued.restrictions import Joins, Scripts, has_no_split, new_characters
from tok_train.methods.learner.learner import Restrictions, learn_merges
from tok_train.methods.learner.vocabulary import Vocabulary
from tok_train.methods.method import Extras, Input, Job, Method
from tok_train.planning.layout import Arrangement, Declared
from tok_train.planning.starting_point import StartingPoint
from tok_train.recipe.origin import Origin
from tok_train.recipe.schema import FIXED_BY_BASE, Base, Recipe
from tok_train.recipe.source import Source
from tok_train.recipe.steps import check_regex
from tok_train.runtime.errors import Key, KeyProblem, RecipeError, at_key
from tok_train.runtime.json_files import Json, json_bytes
from tok_train.storage.file_groups import loaded_files
from tok_train.storage.in_memory import as_folder
from tok_train.storage.reading import open_tokenizer
from tok_train.tokenizer.config import GENERIC_CLASS, GENERIC_CLASSES, carried_config
from tok_train.tokenizer.file_names import MANIFEST, MODEL_CONFIG, NEW_TOKENS
from tok_train.tokenizer.finished import FinishedTokenizer
from tok_train.tokenizer.folder import TokenizerFolder
from tok_train.tokenizer.transformers_classes import (
    LLAMA,
    WHISPER,
    class_named,
    decoder_without_class,
)

_KEY = ("base",)
_TOKENIZER_KEY = ("base", "tokenizer")
_OLD_TEXT_KEY = ("base", "old_text")
# How much of `old_text` is compared line by line.
_OLD_TEXT_BYTES = 2_000_000
# The recipe's keys that a named class may ignore.
_FRAMING_KEYS = ("add_bos", "add_eos", "post_processor", "roles")


class Continued(Method):
    def __init__(self, recipe: Recipe, settings: Base, origin: Origin) -> None:
        clashes: list[Key] = [(key,) for key in FIXED_BY_BASE if key in recipe.model_fields_set]
        options = ("byte_fallback", "fuse_unk", "continuing_subword_prefix", "end_of_word_suffix")
        clashes += [("model", key) for key in options if getattr(recipe.model, key)]
        if clashes:
            raise KeyProblem(clashes[0], "`base` brings its own pipeline. Remove this key.")
        _check_scripts(settings.scripts)
        self._recipe = recipe
        self._settings = settings
        self._origin = origin

    def adjust(self, start: StartingPoint) -> StartingPoint:
        name = self._settings.tokenizer
        with at_key(*_KEY):
            if (given := self._origin.objects.get(_TOKENIZER_KEY)) is not None:
                name = (folder := as_folder(given)).name
            else:
                folder = open_tokenizer(name, self._origin.folder(*_TOKENIZER_KEY))
            base = folder.require_bpe().tokenizer
        if base.affixes and base.ignore_merges:
            raise KeyProblem(
                _KEY, f"{name} has both word affixes and ignore_merges, so it cannot be continued."
            )
        if list(base.ids.values()) != list(range(len(base.ids))):
            raise KeyProblem(
                _KEY, f"the ids of {name} have gaps or doubles; `tok-train verify` lists them."
            )
        if self._recipe.vocab_size < len(base.ids) and self._settings.replace:
            raise KeyProblem(
                ("vocab_size",),
                f"`base.replace` keeps the base's size. Set {len(base.ids)} or more, "
                "or shrink the base first with `tok-train prune`.",
            )
        self._files = _files_of(folder)
        self._base, count = base, self._settings.replace
        config, class_warning = _inherited_config(folder, self._recipe)
        self._warnings = [*folder.import_warnings, class_warning]
        self._replacement = Replacement(folder, count) if count else None
        added = {
            token: {key: value for key, value in entry.items() if key != "id"}
            for token, entry in base.added.items()
        }
        return StartingPoint(
            base.pipeline,
            decoder_without_class(base),
            folder=folder,
            tokens=[Declared(token, "base", _KEY, added.get(token)) for token in base.ids],
            merges=base.merges,
            model=base.model,
            characters=frozenset(self._recipe.model.initial_alphabet),
            config=config,
        )

    def prepare(self, job: Job) -> None:
        self._reporter = job.reporter
        for warning in filter(None, self._warnings):
            job.reporter.warn(warning)
        self._old_sample = self._open_old_text(_OLD_TEXT_BYTES)

    def input_files(self) -> list[tuple[Key, Input]]:
        files = [(_KEY, one) for one in self._files]
        return files + [(_OLD_TEXT_KEY, one) for one in self._old_sample.files if not one.is_pipe]

    def _open_old_text(self, limit: int | None) -> TextSource:
        if not self._settings.old_text:
            return built_in_sample()
        source = Source(path=self._settings.old_text, limit=limit)
        with at_key(*_OLD_TEXT_KEY, catches=RecipeError):
            return open_source(source, self._origin.folder(*_OLD_TEXT_KEY), self._reporter)

    def learn(self, vocabulary: Vocabulary, counted: Counted) -> Vocabulary:
        if self._replacement:
            words, old_text = counted.words(), self._open_old_text(limit=None)
            replaced = self._replacement.choose(words, vocabulary, old_text, self._reporter)
            vocabulary = vocabulary.without(replaced)
        return learn_merges(vocabulary, counted, self._restrictions(vocabulary))

    def _restrictions(self, vocabulary: Vocabulary) -> Restrictions:
        base = self._base
        is_whole = self._recipe.model.whole_characters or not base.byte_level
        scripts = Scripts(self._settings.scripts, is_whole) if self._settings.scripts else None
        # With `ignore_merges`, a word that is in the vocabulary is taken whole, without merging.
        whole = set(vocabulary.texts()) if base.ignore_merges else set()

        def worth_learning(words: Words) -> Words:
            if scripts:
                words = scripts.words_in(words)
            if whole:
                is_new = (word not in whole for word, _ in words.items())
                words = words.where(np.fromiter(is_new, np.bool_))
            return words

        judges = [one for one in (scripts, has_no_split(base) and Joins(base.ordinary)) if one]
        return Restrictions(
            words=worth_learning,
            accepts=(lambda token: all(one.accepts(token) for one in judges)) if judges else None,
            characters=new_characters(base)
            & (scripts.members | scripts.shared if scripts else True),
        )

    def extras(self, vocabulary: Vocabulary, ids: Arrangement, result: FinishedTokenizer) -> Extras:
        """new_tokens.json, and the manifest's account of how much old text encodes differently."""
        base = self._base
        old_text, line = compare_old_text(base, result, self._old_sample, self._reporter)
        summary = {"vocab_size": len(base.ids), "old_text": old_text}
        if self._replacement:
            summary["replaced"] = len(base.ids) - ids.kinds.count("base")
        return Extras(
            {NEW_TOKENS: json_bytes(_old_ids_of_new_tokens(base, vocabulary, ids))},
            {"base": summary},
            [line],
        )


def _files_of(folder: TokenizerFolder) -> list[Input]:
    """The user's files that decide what the base is; for an object, their content."""
    beside, file = [*loaded_files(), MODEL_CONFIG, MANIFEST], folder.source
    if file is None:
        return [b"".join(folder.matching(beside).values())]
    others = [file.with_name(name) for name in beside] if file.name in beside else []
    return [path for path in dict.fromkeys([file, *others]) if path.is_file()]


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
    base: FinishedTokenizer, vocabulary: Vocabulary, ids: Arrangement
) -> dict[str, list[int]]:
    """For each new id but fillers, the base's ids of its text. Empty if the base drops that."""
    parts = {token: [id_] for token, id_ in base.ids.items()}
    for symbol in vocabulary.alphabet:
        parts[symbol] = [
            token.id for token in base.loaded.model.tokenize(base.affixes.parse(symbol)[0])
        ]
    tokens = vocabulary.tokens
    for left, right, result in vocabulary.merges:
        if tokens[result] not in parts:
            parts[tokens[result]] = parts[tokens[left]] + parts[tokens[right]]
    return {
        str(number): parts[token] if token in parts else base.encode(token)
        for number, token in enumerate(ids.tokens)
        if ids.kinds[number] not in ("base", "filler")
    }


def _inherited_config(base: TokenizerFolder, recipe: Recipe) -> tuple[Json, str | None]:
    """The keys to inherit; and if the base's class is dropped, a warning that says why."""
    config, name = carried_config(base.config, base.tokenizer.added), base.class_name
    if name in (None, *GENERIC_CLASSES) or "tokenizer_class" in recipe.output.tokenizer_config:
        return config, None
    known = class_named(name)
    old_size = len(base.tokenizer.ids)
    if (
        known is WHISPER
        and recipe.vocab_size + -recipe.vocab_size % recipe.vocab_multiple > old_size
    ):
        raise KeyProblem(
            ("vocab_size",),
            "Whisper reads every id after <|notimestamps|> as a timestamp, so it cannot use new "
            f"ids. Set {old_size}, and make room with `base.replace`. For another kind of model, "
            f"set `output.tokenizer_config.tokenizer_class: {GENERIC_CLASS}`.",
        )
    if changed := [key for key in _FRAMING_KEYS if key in recipe.model_dump(exclude_defaults=True)]:
        reason = f"that class may not follow `{changed[0]}`"
    elif not known or not (known.split or known is LLAMA):
        reason = "that class is not known to follow tokenizer.json"
    elif keys := base.exact_class_keys():
        return config | keys, None
    else:
        reason = "that class would build another pipeline than that of tokenizer.json"
    return config, (
        f"the base's tokenizer_class {name} becomes {GENERIC_CLASS}, since {reason}. "
        "To choose the class yourself, set `output.tokenizer_config.tokenizer_class`."
    )
