"""The keys of a recipe, with their types, ranges and defaults."""

import re
from decimal import Decimal
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

MOST_IDS = 16_000_000
FIXED_BY_BASE = ("normalizer", "pre_tokenizer", "decoder", "superwords")

_SIZE = re.compile(r"(\d[\d_]*(?:\.\d+)?)\s*(?:([kmgt])(i?))?b?", re.IGNORECASE)


def parse_size(size: Any) -> Any:
    """`2GB` is 2 * 1000**3 bytes and `2GiB` is 2 * 1024**3."""
    if not isinstance(size, str):
        return size
    match = _SIZE.fullmatch(size.strip())
    if not match:
        raise ValueError(f"{size!r} is not a size; write it like 500MB, 2GB or 1.5GiB")
    power = " kmgt".index((match[2] or " ").lower())
    return int(Decimal(match[1].replace("_", "")) * (1024 if match[3] else 1000) ** power)


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str | dict) else [] if value is None else value


def _under(key: str) -> BeforeValidator:
    """Lets a bare string stand for a mapping with that one key."""
    return BeforeValidator(lambda value: {key: value} if isinstance(value, str) else value)


def is_token_list(value: Any) -> bool:
    """Whether `special_tokens` lists tokens, which make one block, and not blocks."""
    if not isinstance(value, list) or not value:
        return False
    return all("content" in item for item in value if isinstance(item, dict)) and not any(
        isinstance(item, Block) for item in value
    )


def _blocks(value: Any) -> Any:
    value = _listed(value)
    return [{"tokens": value}] if is_token_list(value) else value


def _numbered(key: Any) -> Any:
    """JSON has only text for keys."""
    return int(key) if isinstance(key, str) and key.isdecimal() else key


def _place(value: Any) -> Any:
    if value in ("start", "end") or (type(value) is int and 0 <= value < MOST_IDS):
        return value
    raise ValueError(f"{value!r} is no place; write start, end or the id of the first token")


Text = Annotated[str, Field(min_length=1)]
Count = Annotated[int, Field(ge=1, lt=2**62)]
Id = Annotated[int, Field(ge=0, lt=MOST_IDS)]
Fraction = Annotated[float, Field(gt=0, le=1)]
Size = Annotated[int, Field(ge=1), BeforeValidator(parse_size)]
Texts = Annotated[list[Text], BeforeValidator(_listed)]
# Names and `tokenizers` JSON objects; recipe/components.py checks them.
Steps = Annotated[list[Any], BeforeValidator(_listed)]
ExtraFormat = Literal["tiktoken", "sentencepiece", "gguf", "vocab-merges"]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True, allow_inf_nan=False)


class Model(Section):
    alphabet: Literal["bytes", "characters"] = "bytes"
    byte_fallback: bool = False
    alphabet_limit: Count | None = None
    min_frequency: Annotated[int, Field(ge=0, lt=2**62)] = 1
    min_word_count: Count = 1
    max_token_length: Count | None = None
    whole_characters: bool = False


class Reserve(Section):
    pattern: Text
    first: Annotated[int, Field(ge=0)] = 0
    count: Annotated[int, Field(ge=0, le=1_000_000)]
    # Slot number (the {i} of the pattern) -> its real name.
    names: dict[Annotated[int, BeforeValidator(_numbered)], Text] = {}


class Token(Section):
    content: Text
    lstrip: bool = False
    rstrip: bool = False
    single_word: bool = False
    # Unset: false for a special token and true for an added one, as in `tokenizers`.
    normalized: bool | None = None


class AddedToken(Token):
    id: Id | None = None


class Block(Section):
    at: Annotated[Literal["start", "end"] | int, BeforeValidator(_place)] = "start"
    tokens: Annotated[list[Annotated[Token, _under("content")]], BeforeValidator(_listed)] = []
    reserve: Reserve | None = None


class Roles(Section):
    bos: Text | None = None
    eos: Text | None = None
    pad: Text | None = None
    unk: Text | None = None
    sep: Text | None = None
    cls: Text | None = None
    mask: Text | None = None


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


class Base(Section):
    tokenizer: Text
    scripts: Texts = []
    # Text of the kind that the base was made for, to measure how much of it now encodes otherwise.
    old_text: Text | None = None


class Superwords(Section):
    merges: Count
    pattern: Text = r"\p{N}{1,3}| ?[^\s\p{L}\p{N}]{2,}[\r\n/]*| +(?!\S)|[\r\n]+"
    max_words: Count | None = None
    sample: Fraction | None = None


class Output(Section):
    dir: Text | None = None
    formats: Annotated[list[ExtraFormat], BeforeValidator(_listed)] = []
    chat_template: Text | None = None
    tokenizer_config: dict[str, Any] = {}


class Recipe(Section):
    """Everything that shapes a tokenizer. The keys are those of the YAML file."""

    name: Text | None = None
    vocab_size: Annotated[int, Field(ge=1, le=MOST_IDS)]
    vocab_multiple: Annotated[int, Field(ge=1, le=1_000_000)] = 1
    if_short: Literal["error", "shrink", "pad"] = "error"

    normalizer: Steps = []
    pre_tokenizer: Steps = ["o200k"]
    model: Model = Model()
    add_bos: bool = False
    add_eos: bool = False
    post_processor: Steps = ["auto"]
    decoder: Steps = ["auto"]

    special_tokens: Annotated[list[Block], BeforeValidator(_blocks)] = []
    added_tokens: Annotated[
        list[Annotated[AddedToken, _under("content")]], BeforeValidator(_listed)
    ] = []
    roles: Roles = Roles()

    # Empty only when the texts are handed to `tok_train.train`.
    corpus: Annotated[list[Annotated[Source, _under("path")]], BeforeValidator(_listed)] = []

    base: Annotated[Base | None, _under("tokenizer")] = None
    superwords: Superwords | None = None
    output: Output = Output()
