"""`required_tokens`: texts that must each encode to one ordinary learned token."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from tok_train.counting.counted import Counted
from tok_train.merging.forced_merges import Pair, Unbuildable, Word, with_required
from tok_train.methods.learner.learner import measure
from tok_train.methods.learner.spelling import Spelling
from tok_train.methods.learner.vocabulary import Vocabulary
from tok_train.methods.method import Job, Method
from tok_train.planning.starting_point import StartingPoint
from tok_train.recipe.origin import Origin
from tok_train.recipe.schema import Recipe
from tok_train.runtime.errors import Key, KeyProblem, at_key
from tok_train.runtime.text import quoted, some_of
from tok_train.runtime.text_files import read_lines
from tok_train.tokenizer.affixes import Affixes
from tok_train.tokenizer.normal_form import for_learning
from tok_train.tokenizer.pipeline import bare_tokenizer, normalized, pre_tokenized

_KEY = ("required_tokens",)
_MOST_CHARACTERS = 256


class _Term(NamedTuple):
    text: str
    key: Key
    # Its file and line, if it is from a file.
    place: str = ""

    def problem(self, message: str) -> KeyProblem:
        return KeyProblem(self.key, f"{self.place}{quoted(self.text)} {message}")


class Required(Method):
    def __init__(self, recipe: Recipe, origin: Origin) -> None:
        self._files: dict[Key, Path] = {
            (*_KEY, n): origin.paths[*_KEY, n, "file"]
            for n, entry in enumerate(recipe.required_tokens)
            if entry.file
        }
        self._terms = list(_terms(recipe, self._files))
        # Each term, by the word that the pipeline turns it into.
        self._words: dict[str, _Term] = {}

    def input_files(self) -> list[tuple[Key, Path]]:
        return list(self._files.items())

    def adjust(self, start: StartingPoint) -> StartingPoint:
        pipeline = for_learning(start.pipeline)
        steps = start.exported_pre_tokenizers or pipeline.pre_tokenizers
        cutter = bare_tokenizer(**replace(pipeline, pre_tokenizers=steps).parts())
        spelling = Spelling(pipeline.byte_level, Affixes())
        for term in self._terms:
            if len(term.text) > _MOST_CHARACTERS:
                raise term.problem(f"is longer than the limit of {_MOST_CHARACTERS} characters.")
            words = pre_tokenized(cutter, normalized(cutter, term.text))
            if len(words) != 1 or not words[0]:
                parts = (spelling.bytes_of(word).decode(errors="replace") for word in words)
                raise term.problem(
                    "cannot be one token: the pre_tokenizer cuts it into "
                    f"{some_of(list(parts)) or 'nothing'}. Remove it, change the pre_tokenizer or "
                    "`digits`, or list it in `added_tokens`."
                )
            self._words.setdefault(words[0], term)
        return replace(start, characters=start.characters.union(*self._words), revises_merges=True)

    def prepare(self, job: Job) -> None:
        plan = job.plan
        finder = bare_tokenizer(
            normalizer=plan.exported.parts()["normalizer"],
            added_tokens=[
                token | {"id": id_} for id_, token in enumerate(plan.layout.added_tokens)
            ],
        )
        for term in self._terms:
            if found := finder.encode(term.text).tokens:
                raise term.problem(
                    f"is cut at the special or added token {quoted(found[0])}. Remove one."
                )
        # Check now that there is room: if the terms fit with no learned merge, they always fit.
        self._merges(Vocabulary.at_start(plan), plan.alphabet)

    def learn(self, vocabulary: Vocabulary, counted: Counted) -> Vocabulary:
        revised = vocabulary.relearned(self._merges(vocabulary, vocabulary.alphabet))
        # Required tokens replace the last merges, and with `superwords` those are its merges.
        reserved = vocabulary.plan.start.reserved_merges
        if reserved and (lost := set(vocabulary.learned[-reserved:]) - set(revised.learned)):
            counted.resources.reporter.warn(
                f"`required_tokens` took the place of {len(lost):,} of the {reserved:,} superword "
                "merges. Raise `vocab_size` and `superwords.merges` by that much to keep them."
            )
        return measure(revised, counted)

    def _merges(self, vocabulary: Vocabulary, alphabet: Sequence[str]) -> list[Pair]:
        """The merges that follow the inherited ones, once the required ones are in."""
        plan, texts = vocabulary.plan, vocabulary.texts()
        merges = [(texts[left], texts[right]) for left, right, _ in vocabulary.merges]
        fixed = len(merges) - len(vocabulary.learned)
        # With `ignore_merges`, a word that the base has is one token already.
        whole = plan.layout.declared if plan.start.model.get("ignore_merges") else ()
        terms: dict[Word, _Term] = {
            tuple(map(vocabulary.spelling.text, plan.affixes.spell(word))): term
            for word, term in self._words.items()
            if word not in whole
        }
        room, rules = plan.layout.room(alphabet), vocabulary.rules()
        try:
            result = with_required(list(terms), merges, fixed, fixed + room, rules)[fixed:]
        except Unbuildable as fault:
            raise terms[fault.word].problem(
                "cannot be built: `model.max_token_length`, `forbidden_tokens`, a word affix or an "
                "existing token rules it out, or a part of it. Remove it, or relax that rule."
            ) from None
        if len(result) > room:
            needed = plan.layout.size + len(result) - room
            raise KeyProblem(
                _KEY,
                f"these take {len(result):,} merges, and `vocab_size` has room for {room:,}. "
                f"List fewer, or set `vocab_size: {needed}` or more.",
            )
        return result


def _terms(recipe: Recipe, files: dict[Key, Path]) -> Iterator[_Term]:
    most = recipe.vocab_size + recipe.vocab_multiple
    for number, entry in enumerate(recipe.required_tokens):
        key = (*_KEY, number)
        if entry.content is not None:
            yield _Term(entry.content, key)
            continue
        texts: Sequence[object]
        if entry.numbers:
            texts = range(entry.numbers[0], entry.numbers[1] + 1)
        else:
            texts = _lines(files[key], key)
        if len(texts if entry.numbers else set(texts)) > most:
            raise KeyProblem(key, f"{len(texts):,} tokens are more than `vocab_size`. List fewer.")
        for line, text in enumerate(map(str, texts), 1):
            if text:
                yield _Term(text, key, f"{entry.file}, line {line}: " if entry.file else "")


def _lines(path: Path, key: Key) -> list[str]:
    with at_key(*key):
        lines = read_lines(path)
    if not any(lines):
        raise KeyProblem(key, f"{path} is empty. Write one token on each line, or remove it.")
    return lines
