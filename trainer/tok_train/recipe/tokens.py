"""The keys that declare tokens: special, added and required ones, and the roles."""

from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from tok_train.recipe.section import Id, Section, Text, listed, under
from tok_train.tokenizer.finished import MOST_IDS


def is_token_list(value: Any) -> bool:
    """True if `special_tokens` is a plain list of tokens, and not a list of blocks."""
    if not isinstance(value, list) or not value:
        return False
    return all("content" in item for item in value if isinstance(item, dict)) and not any(
        isinstance(item, Block) for item in value
    )


def as_blocks(value: Any) -> Any:
    value = listed(value)
    return [{"tokens": value}] if is_token_list(value) else value


def _numbered(key: Any) -> Any:
    """A slot's number. In JSON, and so in a manifest, keys are always text."""
    return int(key) if isinstance(key, str) and key.isdecimal() else key


def _place(value: Any) -> Any:
    if value in ("start", "end") or (type(value) is int and 0 <= value < MOST_IDS):
        return value
    raise ValueError(f"{value!r} is not a place; write start, end or the id of the first token")


class Reserve(Section):
    pattern: Text
    """The names of the slots, with {i} or {i:03d} for the number: '<|reserved_{i}|>'."""
    first: Annotated[int, Field(ge=0)] = 0
    """The number of the first slot."""
    count: Annotated[int, Field(ge=0, le=1_000_000)]
    """How many slots there are."""
    names: dict[Annotated[int, BeforeValidator(_numbered)], Text] = {}
    """Real names for some slots, by their numbers."""
    special: bool = True
    """With false, the slots are ordinary tokens, which decoding never skips."""


class Token(Section):
    content: Text
    """The token's text."""
    lstrip: bool = False
    """It swallows the whitespace before it."""
    rstrip: bool = False
    """It swallows the whitespace after it."""
    single_word: bool = False
    """It is not matched inside a word."""
    normalized: bool | None = None
    """It is matched in normalized text. By default true in `added_tokens`, and false elsewhere."""


class AddedToken(Token):
    id: Id | None = None
    """Pins it to this id. By default it follows the learned tokens."""


class BlockToken(Token):
    special: bool = True
    """With false, it is an ordinary token, which decoding never skips."""


class Block(Section):
    at: Annotated[Literal["start", "end"] | int, BeforeValidator(_place)] = "start"
    """Where the block lies: start, end, or the id of its first token."""
    tokens: Annotated[list[Annotated[BlockToken, under("content")]], BeforeValidator(listed)] = []
    """The named tokens."""
    reserve: Reserve | None = None
    """Numbered slots, which follow the named tokens."""


class RequiredTokens(Section):
    path_keys: ClassVar = ("file",)

    content: Text | None = None
    """The text of one token."""
    numbers: (
        Annotated[list[Annotated[int, Field(ge=0, lt=10**18)]], Field(min_length=2, max_length=2)]
        | None
    ) = None
    """Every number from the first to the last, such as [0, 999]."""
    file: Text | None = None
    """A UTF-8 file with the text of one token on each line."""

    @model_validator(mode="after")
    def _has_one_key(self) -> Self:
        if len(self.model_dump(exclude_none=True)) != 1:
            raise ValueError("give a text, {numbers: [FIRST, LAST]} or {file: PATH}")
        if self.numbers and self.numbers[0] > self.numbers[1]:
            raise ValueError("`numbers` are the first and the last; put the lower one first")
        return self


class Roles(Section):
    bos: Text | None = None
    """The special token that begins a text."""
    eos: Text | None = None
    """The special token that ends a text."""
    pad: Text | None = None
    """The special token for padding."""
    unk: Text | None = None
    """The special token for characters that the alphabet lacks."""
    sep: Text | None = None
    """The special token between the two texts of a pair."""
    cls: Text | None = None
    """The special token for classification."""
    mask: Text | None = None
    """The special token that hides another from the model."""
