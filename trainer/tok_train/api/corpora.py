"""Opens the corpus of a command that reads each text once, such as `eval` or `prune`."""

import math
import pickle
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import IO, Any

from tok_train.corpus.batch import Batch, TextSource
from tok_train.corpus.sources.arguments import CommandLineCorpus, GivenSource, resolve_corpus
from tok_train.corpus.sources.opening import open_sources
from tok_train.recipe.loading import load_recipe, validated
from tok_train.recipe.origin import Origin
from tok_train.recipe.source import HOLDOUT_KEYS, TRAINING_KEYS, HeldOut, Source
from tok_train.recipe.yaml_reader import YamlDocument
from tok_train.runtime.errors import RecipeError, TokTrainError
from tok_train.runtime.redaction import redacted
from tok_train.runtime.reporting import Reporter
from tok_train.runtime.text import counted, quoted
from tok_train.transport.stored import StoredFile

# A corpus with fewer documents gets no interval.
FEWEST_DOCUMENTS = 5
_SOURCE_KEYS = ("field", "documents", "limit")
_RECIPE_START = re.compile(rb"^(vocab_size|extends):", re.MULTILINE)


@dataclass(eq=False)
class OpenSource:
    """A source as it was given, with the options applied; and the text that is read of it."""

    given: GivenSource
    text: TextSource
    # True if only `--limit` shortens it, and the mixture needs its whole size.
    is_excerpt: bool = False
    # After `read`: the bytes that were read; and the whole source's bytes divided by those.
    size: int = 0
    scale: float = 1

    def read(self, label: str, reporter: Reporter) -> Iterator[Batch]:
        keys, self.size, documents = self.text.keys, 0, 0
        for batch in self.text.read(label, reporter):
            self.size += len(batch.text)
            documents += len(batch.ends) - len(batch.continuations)
            yield batch
        if keys.is_held_out and documents < FEWEST_DOCUMENTS:
            message = (
                f"`holdout: {keys.holdout}` keeps {counted(documents, 'document')} of "
                f"{self.text.label}, too few to measure{' well' * bool(documents)}. Give that "
                "source a larger `holdout`, or for text files `documents: line` or "
                "`paragraph`, and train again."
            )
            if not documents:
                raise TokTrainError(message)
            reporter.warn(message)
        if self.is_excerpt and self.size:
            # The sizes of the files would mislead: they may be compressed, or hold other fields.
            whole = replace(self.text, keys=keys.model_copy(update={"limit": None}))
            size = sum(len(batch.text) for batch in whole.read(f"size of {label}", reporter))
            self.is_excerpt, self.scale = False, size / self.size

    @property
    def weighted(self) -> GivenSource:
        """The given source, with a weight that makes up for the text that `--limit` left out."""
        if self.scale == 1:
            return self.given
        weight = float(f"{(self.given.keys.weight or 1) * self.scale:.4g}")
        return replace(self.given, keys=self.given.keys.model_copy(update={"weight": weight}))


@dataclass
class Corpus:
    """The sources of one name."""

    sources: list[OpenSource]
    # After `keep`: the file, and where each batch starts in it.
    _kept: tuple[IO[bytes], list[int]] | None = None

    def read(self, label: str, reporter: Reporter) -> Iterator[Batch]:
        if self._kept:
            file, starts = self._kept
            for start in starts:
                file.seek(start)
                yield pickle.load(file)
            return
        for source in self.sources:
            yield from source.read(label, reporter)
        if not any(source.size for source in self.sources):
            raise TokTrainError(f"the corpus {label} holds no text. Check its path and field.")

    def keep(self, label: str, file: IO[bytes], reporter: Reporter) -> None:
        """Append the text to `file`, and read it from there from now on."""
        starts = []
        for batch in self.read(label, reporter):
            starts.append(file.tell())
            pickle.dump(batch, file)
        self._kept = file, starts


@dataclass
class Corpora(dict[str, Corpus]):
    """The corpora by name."""

    # The first `from_recipe` of these are the recipe's, which are mixed at its `temperature`.
    sources: list[OpenSource]
    from_recipe: int
    temperature: float

    @property
    def files(self) -> list[StoredFile]:
        return [file for source in self.sources for file in source.text.files]


def open_corpora(
    corpus: Any,
    reporter: Reporter,
    options: Mapping[str, Any],
    to_compare: bool = False,
    is_mixed: bool = False,
) -> Corpora:
    """The sources of the `recipe` in `options`, and then those of `corpus`.

    `options` may also hold `field`, `documents` and `limit`, for sources that do not set them.
    Its `texts` are the recipe's training text from Python.

    With `to_compare`, a source that has a `holdout` gives its held-out text in place of its
    training text. With `to_compare` or `is_mixed`, the caller applies `weight` and `share`.
    """
    recipe = None if options.get("recipe") is None else load_recipe(options["recipe"])
    trained = resolve_corpus(options.get("texts"), recipe) if recipe else []
    if recipe is not None and not trained:
        raise RecipeError("the recipe has no `corpus`. Name the text with --corpus.")
    plain = trained + resolve_corpus(corpus)
    given = [_with_options(one, options) for one in plain]
    for number, one in enumerate(given):
        _require_running_text(one, reporter, to_compare or is_mixed, number < len(trained))
    is_single = len(given) == 1 and not recipe and not isinstance(corpus, CommandLineCorpus)
    names = [one.keys.name or ("corpus" if is_single else one.label) for one in given]
    typed = names[len(trained) :] if isinstance(corpus, CommandLineCorpus) else []
    if twice := next((name for name in typed if names.count(name) > 1), None):
        raise RecipeError(f"two corpora are called {quoted(twice)}. Name them: NAME=PATH.")
    read = [
        replace(one, keys=_held_out(one.keys, own.keys.limit))
        if to_compare and one.keys.holdout
        else one
        for one, own in zip(given, plain, strict=True)
    ]
    sources = list(map(OpenSource, given, _opened(read, reporter)))
    if to_compare or is_mixed:
        _follow_training(sources, trained)
    members: dict[tuple[str, int | None], list[OpenSource]] = defaultdict(list)
    for number, source in enumerate(sources):
        members[names[number], None if source.given.keys.name else number].append(source)
    corpora = Corpora(sources, len(trained), recipe.recipe.mixing.temperature if recipe else 1)
    for place, ((name, _), group) in enumerate(members.items(), 1):
        # Names can coincide once the secrets of their URLs are hidden.
        corpora[redacted(name) + f" {place}" * (redacted(name) in corpora)] = Corpus(group)
    return corpora


def _with_options(given: GivenSource, options: Mapping[str, Any]) -> GivenSource:
    """The source with `--field`, `--documents` and `--limit`, unless it has those keys."""
    keys = {key: options[key] for key in _SOURCE_KEYS if options.get(key) is not None}
    cuts_texts = not given.keys.path and keys.pop("documents", "file") != "file"
    if cuts_texts and given.texts is not None and not given.origin:
        raise RecipeError(
            "`documents` says how to cut text files, but each string of an iterable is one "
            "document. Set it on the files only: {'path': 'a.txt', 'documents': 'line'}."
        )
    document = YamlDocument(keys | given.keys.model_dump(exclude_unset=True))
    return replace(given, keys=validated(Source, Origin(document=document, label=given.label)))


def _follow_training(sources: list[OpenSource], trained: list[GivenSource]) -> None:
    """Refuse options that change which text is held out, and mark the sources that are excerpts.

    `trained` are the recipe's sources without the options, as training reads them.
    """
    are_sized = sum(not one.keys.share for one in trained) > 1
    for before, source in zip((one.keys for one in trained), sources, strict=False):
        now = source.given.keys
        is_changed = any(getattr(before, key) != getattr(now, key) for key in HOLDOUT_KEYS)
        if is_changed and source.text.keys.is_held_out:
            raise RecipeError(
                "the held-out text must be read as training reads it. In place of --documents and "
                "--field, give the recipe's sources those keys, and train with them."
            )
        source.is_excerpt = are_sized and not before.share and before.limit != now.limit
        if source.is_excerpt and not source.text.can_read_twice:
            raise RecipeError(
                f"the mixture follows the size of {source.text.label}, which can be read only "
                "once. Leave --limit out, or give that source a `share`."
            )


def _held_out(keys: Source, own_limit: int | None) -> HeldOut:
    """All the held-out text in what training goes through; without `own_limit`, up to `--limit`."""
    limit = keys.limit
    if own_limit:
        limit = math.ceil(own_limit * (keys.holdout or 1) / (keys.sample or 1))
    changed = dict(keys) | {"limit": limit, "sample": None, "max_repeats": None}
    return HeldOut.model_construct(keys.model_fields_set, **changed)


def _require_running_text(
    given: GivenSource, reporter: Reporter, is_mixed: bool, is_from_recipe: bool
) -> None:
    keys, why = given.keys, "is for training only: this command reads each text once"
    if keys.counts is not None or keys.format == "word-counts":
        key = "format: word-counts" if keys.format else "counts"
        raise given.error(f"{given.label}: `{key}` {why}. Name the text itself with --corpus.")
    for key in TRAINING_KEYS:
        if not getattr(keys, key) or (is_mixed and key in ("weight", "share")):
            continue
        if not is_from_recipe:
            raise RecipeError(f"{given.label}: `{key}` {why}. Remove the key.")
        reporter.note(f"`{key}` {why}.")


def _opened(given: list[GivenSource], reporter: Reporter) -> list[TextSource]:
    sources = open_sources(given, reporter)
    for source in sources:
        if source.label.lower().endswith((".yaml", ".yml")) and not source.keys.format:
            for file in (file for file in source.files if not file.is_swept and file.size):
                with file.open() as opened:
                    if _RECIPE_START.search(opened.read(1 << 16)):
                        raise RecipeError(
                            f"{file.name} is a recipe. To read its sources, give it as --recipe. "
                            f"To read the YAML itself: '{{path: {file.name}, format: text}}'."
                        )
    return sources
