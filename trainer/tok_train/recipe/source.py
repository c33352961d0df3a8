"""The keys of one source in a recipe's `corpus`."""

from collections.abc import Collection
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, PlainSerializer, model_validator

from tok_train.recipe.section import Count, Fraction, Section, Size, Text, Texts
from tok_train.runtime.errors import RecipeError
from tok_train.runtime.redaction import redacted

MIXING_KEYS = {"name", "weight", "share", "ratio"}
# The keys that decide which text a `holdout` keeps back.
HOLDOUT_KEYS = ("documents", "field", "encoding", "newlines")
# The keys that change how often a text counts, which only training does.
TRAINING_KEYS = ("weight", "share", "ratio", "max_repeats")
# The keys that choose among documents, or act on each one.
_DOCUMENT_KEYS = {"field", "limit", "sample", "holdout", "max_repeats"}
_TEXT_KEYS = MIXING_KEYS | _DOCUMENT_KEYS | {"seed", "on_error"}
_TABLE_KEYS = {"delimiter", "header", "quoting"}
# The key that says where a source is, and the others that may stand beside it.
SOURCE_KINDS = {
    "path": _TEXT_KEYS | {"each", "documents", "format", "encoding", "newlines"} | _TABLE_KEYS,
    "dataset": _TEXT_KEYS | {"config", "split", "revision"},
    "generator": _TEXT_KEYS,
    "counts": MIXING_KEYS | {"allow_changed_tokens"},
}
_UNFIT_KEYS: dict[str | None, set[str]] = {
    "fasta": {"field", "documents", *_TABLE_KEYS},
    "word-counts": _DOCUMENT_KEYS | {"documents", "header", "quoting"},
}

Documents = Literal["file", "paragraph", "line"]
Holdout = Annotated[float, Field(gt=0, lt=1)]
NO_PLACE = "a source needs exactly one of path, dataset, generator and counts"

# Each is read by a module in corpus/readers.
FileFormat = Literal[
    "text", "jsonl", "json", "parquet", "arrow", "csv", "tsv", "fasta", "word-counts"
]


def _numbers_as_names(value: Any) -> Any:
    """A table without a header has numbers for the names of its columns."""
    if isinstance(value, list):
        return [_numbers_as_names(item) for item in value]
    return str(value) if type(value) is int else value


if TYPE_CHECKING:
    Paths = str | list[str]
else:
    # Checked as a list, but one path stays a string, as programs and manifests have it.
    Paths = Annotated[
        Texts,
        Field(min_length=1),
        AfterValidator(lambda paths: paths[0] if len(paths) == 1 else paths),
        PlainSerializer(lambda paths: paths),
    ]


class Source(Section):
    """Where some of the training text is, how to read it, and how much it counts."""

    # Which side of `holdout` is read.
    is_held_out: ClassVar = False

    path: Paths | None = None
    """A file, a folder, a glob, an fsspec URL, or `-` for stdin; or a list of those."""
    dataset: Text | None = None
    """A Hugging Face dataset's id, or its local folder."""
    generator: Text | None = None
    """FILE.py:FUNCTION, which yields the texts. Training runs that code."""
    counts: Texts | None = None
    """Files of word counts that `tok-train count` saved."""

    each: bool = False
    """Makes a source of each file or folder that `path` matches, named after it."""
    field: Annotated[Texts, BeforeValidator(_numbers_as_names)] | None = None
    """The field or fields of each record that hold the text, such as `messages.content`."""
    documents: Documents = "file"
    """What one document is in a plain text file. No word crosses the end of a document."""
    format: FileFormat | None = None
    """The format of the files, if their names and first bytes do not tell."""
    encoding: Text | None = None
    """The text encoding, by its Python name, if it is not UTF-8."""
    newlines: Literal["lf", "keep"] = "lf"
    """`lf` reads CRLF in plain text as LF; `keep` leaves it."""
    delimiter: Annotated[str, Field(min_length=1, max_length=1)] | None = None
    """The character between the columns of a table, or before the count in `word-counts`."""
    header: bool = True
    """Whether a table has a header row. Without one, its columns are called 0, 1, 2 and so on."""
    quoting: bool | None = None
    """Whether double quotes enclose a table's cells. With `false` they are ordinary text."""
    config: Text | None = None
    """The configuration of a dataset."""
    split: Text | None = None
    """The split of a dataset. The default is `train`, or the only one."""
    revision: Text | None = None
    """The branch, tag or commit of a dataset."""
    allow_changed_tokens: bool = False
    """Use saved counts although the special or added tokens have changed since."""

    name: Text | None = None
    """The language or domain. Sources with the same name are mixed and reported as one."""
    weight: Annotated[float, Field(gt=0)] | None = None
    """Counts the source as if it were there this many times."""
    share: Fraction | None = None
    """Weights the source so that it makes up this fraction of all the bytes."""
    ratio: Annotated[float, Field(gt=0)] | None = None
    """For `parity` without a dev set: this language's relative target for compression."""
    max_repeats: Count | None = None
    """Counts a word at most this many times in one document."""
    holdout: Holdout | None = None
    """In place of the recipe's `holdout`, such as a larger one for a small language."""
    limit: Size | None = None
    """Reads at most this much text, such as 2GB."""
    spread: bool = True
    """Divides the `limit` evenly among the files. With `false`, the first files use it up."""
    sample: Fraction | None = None
    """Keeps each document with this probability."""
    seed: Annotated[int, Field(ge=0, lt=2**63)] = 0
    """Chooses which documents `sample` keeps."""
    on_error: Literal["stop", "skip", "replace"] = "stop"
    """At a damaged record: stop the run, skip it, or replace its bad characters."""

    @property
    def kind(self) -> str:
        """A source that names no place waits for `texts` from Python."""
        return next((kind for kind in SOURCE_KINDS if getattr(self, kind) is not None), "texts")

    @property
    def paths(self) -> list[str]:
        return [self.path] if isinstance(self.path, str) else self.path or []

    @property
    def label(self) -> str:
        """The source's name in messages and output files, without any secret of a URL."""
        place = getattr(self, self.kind, "corpus")
        return redacted(place) if isinstance(place, str) else ", ".join(redacted(place))

    def as_given(self) -> dict[str, Any]:
        """The keys that differ from their defaults, without the secrets of URLs.

        `spread` is there whenever it matters, since a recorded source without it was read in order.
        """
        matters = self.limit is not None and self.kind in ("path", "dataset")
        return redacted(self._changed_keys() | ({"spread": self.spread} if matters else {}))

    def _changed_keys(self) -> dict[str, Any]:
        return self.model_dump(exclude_defaults=True, exclude={"spread"})

    def chosen_split(self, splits: list[str]) -> str:
        """The split of a dataset that the source names, or else the only one, or else `train`."""
        split = self.split or (splits[0] if len(splits) == 1 else "train")
        if split not in splits:
            raise RecipeError(
                f"{self.label} has no split {split!r}. Set `split:` to one of {', '.join(splits)}."
            )
        return split

    def uses_only(self, keys: Collection[str]) -> bool:
        """Whether all other keys have their defaults, apart from the place and the mixing keys.

        A shortcut in reading lists the keys that it honours, so a new key turns the shortcut off.
        """
        return self._changed_keys().keys() <= {*keys, self.kind, *MIXING_KEYS}

    @model_validator(mode="after")
    def _keys_agree(self) -> Self:
        keys = self._changed_keys()
        places = keys.keys() & SOURCE_KINDS
        if len(places) > 1 or not (places or keys.keys() <= _TEXT_KEYS):
            raise ValueError(NO_PLACE)
        if self.weight is not None and self.share is not None:
            raise ValueError("a source has either a weight or a share; remove one")
        if self.spread and "spread" in self.model_fields_set and self.limit is None:
            raise ValueError("`spread` divides a `limit` among the files; set one, or remove it")
        if isinstance(self.path, list) and "-" in self.path:
            raise ValueError("stdin cannot be in a list of paths; give it a source of its own")
        for key in keys:
            if key != self.kind and key not in SOURCE_KINDS.get(self.kind, _TEXT_KEYS):
                raise ValueError(f"`{key}` does not apply to a {self.kind} source; remove it")
            if key in _UNFIT_KEYS.get(self.format, ()):
                raise ValueError(f"`{key}` does not apply to `format: {self.format}`; remove it")
        if self.each:  # One that is valid has been expanded by now.
            raise ValueError("`each` needs files or folders, and names them itself; remove `name`")
        return self


class HeldOut(Source):
    """The part of a source that `holdout` keeps from training."""

    is_held_out: ClassVar = True
