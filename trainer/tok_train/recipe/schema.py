"""The keys of a recipe, with their types, ranges and defaults."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from tok_train.recipe.section import Count, Fraction, Id, Section, Text, Texts, listed, under
from tok_train.recipe.source import Source
from tok_train.runtime.redaction import redacted
from tok_train.tokenizer.finished import MOST_IDS

FIXED_BY_BASE = ("normalizer", "pre_tokenizer", "decoder", "superwords")


def is_token_list(value: Any) -> bool:
    """Whether `special_tokens` lists tokens, which make one block, and not blocks."""
    if not isinstance(value, list) or not value:
        return False
    return all("content" in item for item in value if isinstance(item, dict)) and not any(
        isinstance(item, Block) for item in value
    )


def _blocks(value: Any) -> Any:
    value = listed(value)
    return [{"tokens": value}] if is_token_list(value) else value


def _numbered(key: Any) -> Any:
    """JSON has only text for keys."""
    return int(key) if isinstance(key, str) and key.isdecimal() else key


def _place(value: Any) -> Any:
    if value in ("start", "end") or (type(value) is int and 0 <= value < MOST_IDS):
        return value
    raise ValueError(f"{value!r} is no place; write start, end or the id of the first token")


# Names and `tokenizers` JSON objects; recipe/components.py checks them.
Steps = Annotated[list[Any], BeforeValidator(listed)]
ExtraFormat = Literal["tiktoken", "sentencepiece", "gguf", "vocab-merges"]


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
    tokens: Annotated[list[Annotated[Token, under("content")]], BeforeValidator(listed)] = []
    reserve: Reserve | None = None


class Roles(Section):
    bos: Text | None = None
    eos: Text | None = None
    pad: Text | None = None
    unk: Text | None = None
    sep: Text | None = None
    cls: Text | None = None
    mask: Text | None = None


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
    formats: Annotated[list[ExtraFormat], BeforeValidator(listed)] = []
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
        list[Annotated[AddedToken, under("content")]], BeforeValidator(listed)
    ] = []
    roles: Roles = Roles()

    # Empty only when the texts are handed to `tok_train.train`.
    corpus: Annotated[list[Annotated[Source, under("path")]], BeforeValidator(listed)] = []

    base: Annotated[Base | None, under("tokenizer")] = None
    superwords: Superwords | None = None
    output: Output = Output()

    def resolved(self) -> dict[str, Any]:
        """With its defaults filled in, and without the secrets of its URLs, for the manifest."""
        keys = self.model_dump(exclude={"output": {"dir"}})
        keys["corpus"] = redacted([one.model_dump(exclude_defaults=True) for one in self.corpus])
        keys["base"] = redacted(keys["base"])
        return {key: keys[key] for key in keys if not (self.base and key in FIXED_BY_BASE)}
