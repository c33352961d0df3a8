"""The sizes and token ids in a model's config.json and generation_config.json."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from tok_train.runtime.errors import TokTrainError
from tok_train.runtime.json_files import Json
from tok_train.runtime.reporting import Reporter
from tok_train.runtime.text import quoted, some_of
from tok_train.tokenizer.finished import FinishedTokenizer

_ONE_ID = re.compile(r"(\w+_)?token_(id|index)|(bos|eos|pad|unk|mask)_(index|idx)|padding_idx")
_SEVERAL_IDS = re.compile(r"\w*token_ids|(lang|task)_to_id|force_words_ids")
# Lists of tokens that generation must avoid. An entry is dropped if its token is gone.
_AVOIDED = ("suppress_tokens", "begin_suppress_tokens", "bad_words_ids")
# These model types count positions from the id of the padding token, so that id must not move.
_POSITIONS_FOLLOW_PADDING = re.compile(
    r".*roberta.*|(altclip|bridgetower|clap)(_text_model)?|camembert|data2vec-text|esm|fsmt|ibert"
    r"|kosmos.2.*|layoutlmv3|lilt|longformer|luke|m2m_100|markuplm|mpnet|nllb-moe|seamless_m4t.*"
    r"|speech_to_text|speecht5|xmod"
)
# With an eos_token_id of 2, these model types treat the highest id in a text as its end token.
_LIKE_CLIP = re.compile(r"(clip|clipseg|groupvit)(_text_model)?")
# These always do, whatever their config says.
_END_IS_HIGHEST = re.compile(r"(xclip|owlvit|owlv2|sam3_lite_text)(_text_model)?")
_TIMESTAMP = re.compile(r"<\|\d+\.\d+\|>")
_MAIN_ROLES = ("bos", "eos", "pad")
# Where a multimodal model has its text model. CLIP's `text_config_dict` overrides the other.
_TEXT_SECTIONS = ("text_config", "text_config_dict")
# A word in the name of a key whose numbers are not ids, even if they equal one.
_NOT_IDS = re.compile(
    r"(^|_)(n|num|max|min|top|size|dims?|length|len|layers?|heads?|channels|window|depths?|factor"
    r"|ratios?|rate|strides?|kernel|theta|tp|rank|scale|height|width|edge|resample|label2id)(_|$)"
)


def sections(config: Json) -> Iterator[Json]:
    """A config and all that are nested in it, such as `text_config` or `decoder`."""
    yield config
    for value in config.values():
        if isinstance(value, dict):
            yield from sections(value)


def declared_sizes(config: Json) -> set[int]:
    sizes = (part.get("vocab_size") for part in sections(config))
    return {size for size in sizes if isinstance(size, int)}


def sections_without_size(config: Json) -> list[Json]:
    """The configs of the text model that leave `vocab_size` to the default of their class."""
    nested = [part.get(key) for part in sections(config) for key in _TEXT_SECTIONS]
    texts = [one for one in nested if isinstance(one, dict)]
    if not texts and not declared_sizes(config):
        return [config]
    return [one for one in texts if "vocab_size" not in one]


@dataclass
class ConfigChange:
    old: FinishedTokenizer
    new: FinishedTokenizer
    old_rows: int
    new_rows: int
    # Old id -> new id, for the old tokens that are still there.
    new_ids: dict[int, int]
    # Such as {"eos": 2}.
    old_roles: dict[str, int]
    new_roles: dict[str, int]
    reporter: Reporter

    def write_out_defaults(self, config: Json) -> None:
        """Write into `config` the size and ids that it leaves to defaults, so they can change."""
        for section in sections_without_size(config):
            section["vocab_size"] = self.old_rows
            for role, id_ in self.old_roles.items():
                if role in _MAIN_ROLES and self.new_ids.get(id_) != id_:
                    section.setdefault(f"{role}_token_id", id_)

    def applied(self, config: Json, place: str, kind: str = "") -> Json:
        """A changed copy of `config`. `place` starts each message: "config.json: ".

        `kind` is the `model_type` of the config that this one is nested in.
        """
        changed, kind = {}, str(config.get("model_type") or kind)
        for key, value in config.items():
            try:
                changed[key] = self._value(key, value, place, kind)
            except (TypeError, ValueError):
                raise TokTrainError(
                    f"{place}{key} does not have the form that transformers gives it. "
                    "Fix or remove it in a copy of the model."
                ) from None
        self._check_id_arithmetic(config, changed, place, kind)
        return changed

    def with_moved_ids(self, value: Any, where: str, key: str = "", least: int = 0) -> Any:
        """`value`, under a key that we do not know, with the new id of each special token.

        It is refused if it may hold the id of another token that moved. Numbers below `least`
        belong to another vocabulary.
        """
        if _NOT_IDS.search(key):
            return value
        if isinstance(value, dict):
            least = max(declared_sizes(value) - {self.old_rows}, default=0) or least
            return {
                name: self.with_moved_ids(part, f"{where}{'.' * bool(key)}{name}", name, least)
                for name, part in value.items()
            }
        ids = [id_ for id_ in _numbers(value) if id_ >= least and id_ in self.old.tokens]
        moved = [id_ for id_ in ids if self.new_ids.get(id_) != id_]
        added = [id_ for id_ in moved if self.old.tokens[id_] in self.old.added]
        says_id = key.endswith(("_id", "_ids"))
        if says_id and moved and added == moved:
            return self._required(value, where)
        # Nearly every number is an ordinary token's id, so there the key must say "id" too.
        for id_ in moved if says_id else added:
            fate = f"is now {self.new_ids[id_]}" if id_ in self.new_ids else "is gone"
            raise TokTrainError(
                f"{where} holds {id_}, which may be the id of {self._described(id_)}, and that "
                f"{fate}. Remove the key from a copy of the model, and set it in the output."
            )
        return value

    def _value(self, key: str, value: Any, place: str, kind: str) -> Any:
        where = place + key
        if value is None or isinstance(value, bool):
            return value
        if "vocab" in key and isinstance(value, int):
            sizes = {self.old.id_limit: self.new.id_limit, self.old_rows: self.new_rows}
            return sizes.get(value, value)
        if key == "tokenizer_class":
            return None  # It named the old tokenizer's. tokenizer_config.json has the new one.
        if key in (f"{role}_token_id" for role in _MAIN_ROLES):
            return self._role(key.removesuffix("_token_id"), value, where)
        if key == "lang_to_id":  # transformers looks a language's token up here by its name.
            ids = self._required(dict(value), where).items()
            names = self.new.tokens
            return {names.get(n, name) if name in self.old.added else name: n for name, n in ids}
        if _ONE_ID.fullmatch(key) or _SEVERAL_IDS.fullmatch(key):
            return self._required(value, where)
        if key == "forced_decoder_ids":
            return [[position, self._required(id_, where)] for position, id_ in value]
        if key == "sequence_bias":
            return [[self._required(ids, where), bias] for ids, bias in value]
        if key in _AVOIDED:
            entries = [self._required(entry, where) for entry in value if self._survives(entry)]
            return entries or (None if value else [])  # transformers refuses empty bad_words_ids.
        if key == "vocabulary_map":
            entries = [entry for entry in dict(value).items() if self._survives(entry[1])]
            return self._required(dict(entries), where)
        if isinstance(value, dict) and key != "label2id" and self._is_for_text(value):
            return self.applied(value, f"{where}.", kind)
        return self.with_moved_ids(value, where, key)

    def _is_for_text(self, section: Json) -> bool:
        """False for a section with another vocabulary, such as a speech model's audio codes."""
        text = section.get("text_config")
        own = section if "vocab_size" in section or not isinstance(text, dict) else text
        return bool(own.get("vocab_size", self.old_rows) == self.old_rows)

    def _is_gone(self, id_: object) -> bool:
        """Whether the token of this id is gone. A number such as -1 is no id, and stays."""
        return isinstance(id_, int) and 0 <= id_ < self.old_rows and id_ not in self.new_ids

    def _survives(self, entry: Any) -> bool:
        return not any(map(self._is_gone, entry if isinstance(entry, list) else [entry]))

    def _required(self, value: Any, where: str) -> Any:
        """`value` with new ids, however they are nested."""
        if isinstance(value, list):
            return [self._required(part, where) for part in value]
        if isinstance(value, dict):
            return {key: self._required(part, where) for key, part in value.items()}
        if self._is_gone(value):
            raise TokTrainError(
                f"{where} needs {self._described(value)}, which the new tokenizer lacks. "
                "Add that token to it, or remove the key from a copy of the model."
            )
        return self.new_ids.get(value, value)

    def _role(self, role: str, value: Any, where: str) -> Any:
        """The new value of a key like eos_token_id: the same tokens, or the role's new token."""
        before = value if isinstance(value, list) else [value]
        after = [self._required(id_, where) for id_ in before if self._survives(id_)]
        holder = self.new_roles.get(role)
        has_moved = holder != self.new_ids.get(self.old_roles.get(role, -1))
        if holder is not None and (has_moved or len(after) < len(before)):
            # Until it is fine-tuned, the model ends its text with the old eos token.
            keeps_old = isinstance(value, list) or where == "generation_config.json: eos_token_id"
            after = list(dict.fromkeys([*after, holder])) if keeps_old else [holder]
        if holder is None:
            for id_ in filter(self._is_gone, before):
                lack = f"the new tokenizer lacks {self._described(id_)}, and has no {role} token"
                if role == "eos" and not after:
                    raise TokTrainError(
                        f"{where}: {lack}, so the model would never stop. Give it one with "
                        "`tok-train rename --role eos=TOKEN`."
                    )
                self.reporter.warn(f"{where} loses an id: {lack}.")
        if isinstance(value, list) or len(after) > 1:
            return after or None
        return after[0] if after else None

    def _described(self, id_: int) -> str:
        token = self.old.tokens.get(id_)
        return f"id {id_}" if token is None else f"the token {quoted(token)}"

    def _check_id_arithmetic(self, before: Json, after: Json, place: str, kind: str) -> None:
        """Refuse what would break a model that computes with the values of its ids."""
        is_sinusoidal = kind == "trocr" and before.get("use_learned_position_embeddings") is False
        padding = before.get("pad_token_id", self.old_roles.get("pad"))
        if padding is not None and (is_sinusoidal or _POSITIONS_FOLLOW_PADDING.fullmatch(kind)):
            new_padding = after.get("pad_token_id", self.new_ids.get(padding))
            if new_padding != padding:
                raise TokTrainError(
                    f"{place}a {kind} model counts positions from pad_token_id, which would change "
                    f"from {padding} to {new_padding}. Give the pad token id {padding}."
                )
        if _LIKE_CLIP.fullmatch(kind) and before.get("eos_token_id") == 2:
            after["eos_token_id"] = self.new_roles.get("eos", after["eos_token_id"])
        if _END_IS_HIGHEST.fullmatch(kind):
            last_token = self.old.tokens[max(self.old.tokens)]
            if self.new.ids.get(last_token) != max(self.new.tokens):
                raise TokTrainError(
                    f"{place}a {kind} model takes the highest id of a text for its end, so "
                    f"{quoted(last_token)} must stay the last token. Make room with `base.replace`."
                )
        by_name = self.new.ids.get("<|notimestamps|>") if kind == "whisper" else None
        if isinstance(last := after.get("no_timestamps_token_id", by_name), int):
            later = (token for token, id_ in self.new.ids.items() if id_ > last)
            if others := [token for token in later if not _TIMESTAMP.fullmatch(token)]:
                raise TokTrainError(
                    f"{place}this model reads every id after {last} as a timestamp, and the new "
                    f"tokenizer has {some_of(others, 3)} there. Make room with `base.replace`, "
                    "or rename a token that you do not need."
                )


def _numbers(value: Any) -> Iterator[int]:
    """The whole numbers in a JSON value."""
    if isinstance(value, list | dict):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _numbers(part)
    elif type(value) is int:
        yield value
