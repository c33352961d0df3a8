"""The keys of one source in a recipe's `corpus`."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from tok_train.recipe.section import Fraction, Section, Size, Text, Texts

_SOURCE_KINDS = {
    "path": {"field", "documents", "format", "encoding", "newlines", "delimiter"},
    "dataset": {"field", "config", "split", "revision"},
    "generator": {"field"},
    "counts": set(),
}


class Source(Section):
    path: Text | None = None
    dataset: Text | None = None
    generator: Text | None = None
    counts: Texts | None = None

    field: Texts | None = None
    documents: Literal["file", "paragraph", "line"] = "file"
    format: Literal["text", "jsonl", "json", "parquet", "arrow", "csv", "tsv"] | None = None
    encoding: Text | None = None
    newlines: Literal["lf", "keep"] = "lf"
    delimiter: Annotated[str, Field(min_length=1, max_length=1)] | None = None
    config: Text | None = None
    split: Text | None = None
    revision: Text | None = None

    weight: Annotated[float, Field(gt=0)] | None = None
    share: Fraction | None = None
    limit: Size | None = None
    sample: Fraction | None = None
    seed: Annotated[int, Field(ge=0, lt=2**63)] = 0
    on_error: Literal["stop", "skip", "replace"] = "stop"

    @property
    def kind(self) -> str:
        return next(kind for kind in _SOURCE_KINDS if getattr(self, kind) is not None)

    @property
    def label(self) -> str:
        place = getattr(self, self.kind)
        return place if isinstance(place, str) else ", ".join(place)

    @model_validator(mode="after")
    def _keys_agree(self) -> Self:
        if sum(getattr(self, kind) is not None for kind in _SOURCE_KINDS) != 1:
            raise ValueError("a source needs exactly one of path, dataset, generator and counts")
        if self.weight is not None and self.share is not None:
            raise ValueError("a source has either a weight or a share; remove one")
        allowed = {self.kind, "weight", "share", *_SOURCE_KINDS[self.kind]}
        if self.kind != "counts":
            allowed |= {"limit", "sample", "seed", "on_error"}
        for key in self.model_dump(exclude_defaults=True):
            if key not in allowed:
                raise ValueError(f"`{key}` does not apply to a {self.kind} source; remove it")
        return self
