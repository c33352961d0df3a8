"""The keys of a recipe, with their types, ranges and defaults."""

from collections.abc import Iterator
from functools import reduce
from typing import Annotated, Any, ClassVar, Literal, cast

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, TypeAdapter

from tok_train.recipe.section import Count, Fraction, Id, Section, Text, Texts, listed, under
from tok_train.recipe.source import Holdout, Source
from tok_train.recipe.tokens import AddedToken, Block, RequiredTokens, Roles, as_blocks
from tok_train.runtime.errors import Key
from tok_train.runtime.redaction import redacted
from tok_train.runtime.text import quoted
from tok_train.tokenizer.finished import MOST_IDS

Allowed = Literal["lost_text", "inexact", "secrets", "missed_target"]
FIXED_BY_BASE = ("normalizer", "pre_tokenizer", "digits", "decoder", "superwords")


# Names and `tokenizers` JSON objects; recipe/steps.py checks them.
Steps = Annotated[list[Any], BeforeValidator(listed)]


def _one_character(text: str) -> str:
    if len(text) != 1:
        raise ValueError(f"{quoted(text)} is not one character; list them like [A, C, G, T]")
    return text


_Character = Annotated[Text, AfterValidator(_one_character)]


class Model(Section):
    alphabet: Literal["bytes", "characters"] = "bytes"
    """The symbols that merging starts from: all 256 bytes, or the characters of the corpus."""
    byte_fallback: bool = False
    """For characters: one that the alphabet lacks becomes its bytes, <0x00> to <0xFF>."""
    byte_fallback_at: Id | None = None
    """The id of <0x00>. By default the byte tokens follow the first block at the start."""
    fuse_unk: bool | None = None
    """A run of unknown characters becomes one unknown token. By default as `byte_fallback`."""
    alphabet_limit: Count | None = None
    """For characters: keep only this many, the commonest."""
    initial_alphabet: Annotated[list[_Character], BeforeValidator(listed)] = []
    """For characters: these are in the alphabet, whatever the corpus and the limit."""
    continuing_subword_prefix: Text | None = None
    """Marks each token that does not start its word, such as '##'."""
    end_of_word_suffix: Text | None = None
    """Marks each token that ends its word, such as '</w>'."""
    min_frequency: Annotated[int, Field(ge=0, lt=2**62)] = 1
    """The lowest count at which a pair merges."""
    min_word_count: Count = 1
    """Rarer words are left out before merging."""
    max_token_length: Count | None = None
    """The longest learned token, in bytes or characters, as the alphabet is."""
    whole_characters: bool = False
    """No token joins a part of a character to anything outside that character."""


class Base(Section):
    path_keys: ClassVar = ("tokenizer", "old_text")

    tokenizer: Text
    """The tokenizer to continue: a folder, a file or a Hugging Face model id."""
    scripts: Texts = []
    """Learn only tokens of these Unicode scripts, such as Cyrillic."""
    old_text: Text | None = None
    """Text of the kind the base was made for, to report how much of it encodes differently."""
    replace: Id = 0
    """How many of the least useful old tokens give up their ids to new ones."""


class Mixing(Section):
    temperature: Annotated[float, Field(ge=0.1)] = 1.0
    """Each name's share follows its bytes to the power 1/temperature. Above 1, small ones gain."""


class Superwords(Section):
    merges: Count
    """How many merges the second pass learns."""
    pattern: Text = r"\p{N}{1,3}| ?[^\s\p{L}\p{N}]{2,}[\r\n/]*| +(?!\S)|[\r\n]+"
    """The looser regex that splits text in the second pass, and in the finished tokenizer."""
    max_words: Count | None = None
    """The most words in one token."""
    sample: Fraction | None = None
    """The fraction of the documents that the second pass reads."""


class Parity(Section):
    path_keys: ClassVar = ("dev",)

    after: Annotated[int, Field(ge=0, lt=2**62)] = 0
    """How many merges are learned first from the whole corpus, as in plain BPE."""
    dev: Text | None = None
    """A folder of parallel text, NAME.txt for each source's name. Without it, `ratio` decides."""
    window: Annotated[int, Field(ge=0, lt=2**62)] = 100
    """How many of the latest merges `alpha` applies to. 0 turns that limit off."""
    alpha: Annotated[float, Field(ge=1)] = 2.0
    """With 20 languages and `alpha: 2`, one is skipped while it has over 10 of 100 merges."""
    target: Annotated[float, Field(ge=1, allow_inf_nan=False)] | None = None
    """The most tokens that a language's dev text should take, over those of the reference."""
    reference: Text | None = None
    """The language that the others are compared with. By default English, or else the first."""


class ChatTemplate(Section):
    name: Literal["chatml", "chatml-tools"]
    """The built-in template."""
    bos: bool | None = None
    """Starts each chat with the bos token. By default, if other text starts with it."""
    assistant_mask: bool | None = None
    """Marks the replies with transformers' `generation` tag, unless it is false."""


def _text_or_template(value: Any) -> Any:
    """Picks the form first, so that an error speaks only of the one that was written."""
    form: Any = ChatTemplate if isinstance(value, dict) else Text | None
    return TypeAdapter(form).validate_python(value, strict=True)


class Output(Section):
    path_keys: ClassVar = ("dir", "chat_template")

    dir: Text | None = None
    """The folder to write, unless -o names one. By default out/NAME."""
    formats: Texts = []
    """Other formats to write beside tokenizer.json."""
    chat_template: Annotated[Text | ChatTemplate | None, BeforeValidator(_text_or_template)] = None
    """chatml, chatml-tools, a mapping with one of those and its options, or a Jinja file."""
    tokenizer_config: dict[str, Any] = {}
    """Keys to merge over the defaults of tokenizer_config.json."""
    model_card: bool = False
    """Writes a README.md for the Hub: the ids, the data, the pipeline and how to load it."""


class Recipe(Section):
    """Everything that shapes a tokenizer. The keys are those of the YAML file."""

    extends: Text | None = None
    """Another recipe to start from. Mappings merge, and lists replace."""
    name: Text | None = None
    """The tokenizer's name. By default that of the recipe's file."""
    vocab_size: Annotated[int, Field(ge=1, le=MOST_IDS)]
    """The number of ids: special, reserved, added, alphabet, learned and filler."""
    vocab_multiple: Annotated[int, Field(ge=1, le=1_000_000)] = 1
    """Rounds vocab_size up to a multiple of this."""
    if_short: Literal["error", "shrink", "pad"] = "error"
    """If the corpus runs out of merges: stop, write fewer ids, or pad with fillers."""

    normalizer: Steps = []
    """Steps that rewrite text before it is split, such as NFC."""
    pre_tokenizer: Steps = ["o200k"]
    """How text is split into words: a preset such as o200k, {split: REGEX}, or steps."""
    digits: Literal["single", "threes", "threes-from-right"] | None = None
    """How numbers are cut, in place of the preset's rule: 1 2 3 4, or 123 4, or 1 234."""
    model: Model = Model()
    """The alphabet, and the limits on what is learned."""
    add_bos: bool = False
    """Puts the bos token before each text."""
    add_eos: bool = False
    """Puts the eos token after each text."""
    post_processor: Steps = ["auto"]
    """Steps that add special tokens to an encoded text. `auto` follows add_bos and add_eos."""
    decoder: Steps = ["auto"]
    """Steps that turn tokens back into text. `auto` undoes the pipeline."""

    special_tokens: Annotated[list[Block], BeforeValidator(as_blocks)] = []
    """Blocks of named and reserved tokens. A plain list of tokens is one block at the start."""
    added_tokens: Annotated[
        list[Annotated[AddedToken, under("content")]], BeforeValidator(listed)
    ] = []
    """Ordinary tokens that are matched in text before it is split."""
    required_tokens: Annotated[
        list[Annotated[RequiredTokens, under("content")]], BeforeValidator(listed)
    ] = []
    """Texts that must each encode to one ordinary learned token."""
    forbidden_tokens: Texts = []
    """Regexes. No learned token holds a match of one."""
    roles: Roles = Roles()
    """Which special token is bos, eos, pad and so on."""

    corpus: Annotated[list[Annotated[Source, under("path")]], BeforeValidator(listed)] = []
    """The training text: a path, or a list of sources. Python may pass the texts instead."""
    holdout: Holdout | None = None
    """This part of the documents is kept from training, for `eval` and `sweep` to measure."""
    mixing: Mixing = Mixing()
    """Sets the shares of the sources that have none of their own."""

    base: Annotated[Base | None, under("tokenizer")] = None
    """Continue an existing tokenizer, whose ids all stay."""
    parity: Parity | None = None
    """Give each merge to the language that is compressed least."""
    superwords: Superwords | None = None
    """Learn the last merges in a second pass, in which they may span spaces."""
    output: Output = Output()
    """Where the files go, and what else they hold."""
    allow: Annotated[list[Allowed], BeforeValidator(listed)] = []
    """The faults to accept: lost_text, inexact, secrets or missed_target."""

    def resolved(self) -> dict[str, Any]:
        """The recipe for the manifest: with its defaults filled in, and no secrets in its paths."""
        keys = self.model_dump(exclude={"extends": True, "output": {"dir"}})
        keys["corpus"] = [one.as_given() for one in self.corpus]
        for (*place, name), path in written_paths(self):
            section: Any = reduce(lambda outer, part: outer[part], place, cast(Any, keys))
            if name in section:
                section[name] = redacted(path)
        return {key: keys[key] for key in keys if not (self.base and key in FIXED_BY_BASE)}


def written_paths(section: object, key: Key = ()) -> Iterator[tuple[Key, str]]:
    """Each path of a recipe as it is written, by the `path_keys` of its sections."""
    if isinstance(section, BaseModel | list):
        for name, value in enumerate(section) if isinstance(section, list) else section:
            if isinstance(value, str) and name in getattr(section, "path_keys", ()):
                yield (*key, name), value
            yield from written_paths(value, (*key, name))
