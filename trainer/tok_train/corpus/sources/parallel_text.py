"""Reads parallel text: the same sentences in several languages, a file for each."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from tok_train.corpus.sources.opening import open_source
from tok_train.recipe.source import Source
from tok_train.runtime.errors import RecipeError
from tok_train.runtime.reporting import Reporter
from tok_train.runtime.text import some_of

_ENGLISH = ("en", "eng", "english")
# The names that the parallel sets NTREX and FLORES give their files, and then any NAME.txt.
_FILE_NAME = re.compile(r"newstest\d+-(?:src|ref)\.(.+)\.txt|([^.].*)\.(?:txt|dev|devtest)")
# Sets for machine translation end each name with the language: dev.en, dev.yo.
_SUFFIXED_NAME = re.compile(
    r"([^.].*)\.(?!(?:[ct]sv|txt|ids|xml|zip|[gx]z|md)$)([a-z]{2,3}(?:[-_]\w+)?)"
)


def language_files(folder: Path) -> dict[str, Path]:
    """The file of each language in a folder: NAME.txt, SET.NAME, or as in FLORES and NTREX."""
    if not folder.is_dir():
        raise RecipeError(f"{folder} is not a folder. Name one that holds NAME.txt files.")
    paths = sorted(folder.iterdir())
    named = [(m[1] or m[2], path) for path in paths if (m := _FILE_NAME.fullmatch(path.name))]
    suffixed = [(m, path) for path in paths if (m := _SUFFIXED_NAME.fullmatch(path.name))]
    sets = Counter(match[1] for match, _ in suffixed)
    if len(named) < 2:
        named = [(match[2], path) for match, path in suffixed if sets[match[1]] > 1] or named
    files: dict[str, Path] = {}
    for name, path in named:
        if files.setdefault(name, path) != path:
            raise RecipeError(
                f"{files[name]} and {path.name} are both the text of {name}. Move one away."
            )
    return files


def default_reference(languages: Iterable[str]) -> str:
    """The language that the others are compared with: English if it is there, or else the first.

    >>> default_reference(["de", "eng_Latn"]), default_reference(["de", "fr"])
    ('eng_Latn', 'de')
    """
    return min(languages, key=lambda name: re.split("[-_]", name.lower())[0] not in _ENGLISH)


def read_parallel(files: Mapping[str, Path], reporter: Reporter) -> dict[str, list[str]]:
    """The sentences that all the languages have. Raises RecipeError if the files do not line up.

    Line N is sentence N, and an empty line is a missing translation. Only where the files differ in
    length are empty lines taken for spacing.
    """
    every = {name: _lines(path, reporter) for name, path in files.items()}
    shortest = min(map(len, every.values()))
    if not any("".join(lines[shortest:]).strip() for lines in every.values()):
        return aligned({name: lines[:shortest] for name, lines in every.items()}, reporter)
    languages = {name: list(filter(str.strip, lines)) for name, lines in every.items()}
    usual = Counter(map(len, languages.values())).most_common(1)[0][0]
    example = next(files[name] for name, lines in languages.items() if len(lines) == usual)
    for name, lines in languages.items():
        if len(lines) != usual:
            raise RecipeError(
                f"the files are not parallel: {files[name]} has {len(lines):,} lines of text, and "
                f"{example.name} has {usual:,}. Give each file the same sentences, one a line."
            )
    return languages


def aligned(given: Mapping[str, Any], reporter: Reporter) -> dict[str, list[str]]:
    """Sentences by language, without their line ends, and without those that any language lacks."""
    languages = {name: list(one) for name, one in given.items() if isinstance(one, Iterable)}
    for name, one in given.items():
        if isinstance(one, str) or not all(isinstance(s, str) for s in languages.get(name, [None])):
            raise RecipeError(f"the parallel text of {name} must be a list of sentences.")
    if len(set(map(len, languages.values()))) > 1:
        counts = ", ".join(f"{name} {len(lines):,}" for name, lines in languages.items())
        raise RecipeError(
            f"the languages have other numbers of lines: {counts}. Give each the same."
        )
    some = [row for row in zip(*languages.values(), strict=True) if any(map(str.strip, row))]
    if not (rows := [row for row in some if all(map(str.strip, row))]):
        raise RecipeError(f"no line has text in all of {some_of(given)}. Fill them in.")
    if missing := len(some) - len(rows):
        reporter.note(f"parallel text: lines left out for a missing translation: {missing:,}.")
    return {name: [row[at].rstrip("\r\n") for row in rows] for at, name in enumerate(languages)}


def _lines(path: Path, reporter: Reporter) -> list[str]:
    """A file's lines, without their ends."""
    # Damage is reported here, since the usual advice names keys that these files cannot be given.
    source = Source(path=path.name, format="text", documents="line", on_error="skip")
    batches = list(open_source(source, path.parent, reporter).batches())
    if damage := next(filter(None, (batch.damage for batch in batches)), None):
        raise RecipeError(f"in {path.parent}, {damage}. Save the file as UTF-8 text.")
    lines = [line for batch in batches for line in batch.texts()]
    if not any(map(str.strip, lines)):
        raise RecipeError(f"{path} holds no text. Fill it in, or remove it.")
    return [line.rstrip("\r\n") for line in lines]
