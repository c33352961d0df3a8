"""Reads parallel text: the same sentences in several languages, a file for each."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path

from tok_train.corpus.sources.opening import open_source
from tok_train.recipe.source import Source
from tok_train.runtime.errors import RecipeError
from tok_train.runtime.reporting import Reporter

_ENGLISH = ("en", "eng", "english")
# The names that the parallel sets NTREX and FLORES give their files, and then any NAME.txt.
_FILE_NAME = re.compile(r"newstest\d+-(?:src|ref)\.(.+)\.txt|([^.].*)\.(?:txt|dev|devtest)")


def language_files(folder: Path) -> dict[str, Path]:
    """The file of each language in a folder: NAME.txt, or as FLORES and NTREX name theirs."""
    if not folder.is_dir():
        raise RecipeError(f"{folder} is not a folder. Name one that holds NAME.txt files.")
    files: dict[str, Path] = {}
    for path in sorted(folder.iterdir()):
        if match := _FILE_NAME.fullmatch(path.name):
            name = match[1] or match[2]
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
    """The sentences of one or more languages. Raises RecipeError unless all have as many."""
    languages = {name: _sentences(path, reporter) for name, path in files.items()}
    usual = Counter(map(len, languages.values())).most_common(1)[0][0]
    example = next(files[name] for name, lines in languages.items() if len(lines) == usual)
    for name, lines in languages.items():
        if len(lines) != usual:
            raise RecipeError(
                f"the files are not parallel: {files[name]} has {len(lines):,} lines of text, and "
                f"{example.name} has {usual:,}. Give each file the same sentences, one a line."
            )
    return languages


def _sentences(path: Path, reporter: Reporter) -> list[str]:
    """A file's lines, without line ends and blank lines, which would distort the token counts."""
    # Damage is reported here, since the usual advice names keys that these files cannot be given.
    source = Source(path=path.name, format="text", documents="line", on_error="skip")
    batches = list(open_source(source, path.parent, reporter).batches())
    if damage := next(filter(None, (batch.damage for batch in batches)), None):
        raise RecipeError(f"in {path.parent}, {damage}. Save the file as UTF-8 text.")
    lines = [line for batch in batches for line in batch.texts() if line.strip()]
    if not lines:
        raise RecipeError(f"{path} holds no text. Fill it in, or remove it.")
    return [line.rstrip("\r\n") for line in lines]
