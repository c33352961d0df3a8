"""The sizes and token ids in a model's config.json and generation_config.json."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from tok_train.runtime.errors import TokTrainError
from tok_train.runtime.json_files import Json
from tok_train.runtime.reporting import Reporter
from tok_train.runtime.text import quoted
from tok_train.tokenizer.finished import FinishedTokenizer

_ONE_ID = re.compile(r"(\w+_)?token_(id|index)|(bos|eos|pad|unk|mask)_(index|idx)|padding_idx")
_SEVERAL_IDS = re.compile(r"\w*token_ids|(lang|task)_to_id|force_words_ids")
# Lists of tokens that generation must avoid. An entry is dropped if its token is gone.
_AVOIDED = ("suppress_tokens", "begin_suppress_tokens", "bad_words_ids")
# These model types count positions from the id of the padding token, so that id must not move.
_POSITIONS_FOLLOW_PADDING = re.compile(
    r".*roberta.*|camembert|clap_text_model|data2vec-text|esm|ibert|layoutlmv3|lilt|longformer"
    r"|luke|m2m_100|markuplm|mpnet|nllb-moe|speech_to_text|xmod"
)


def sections(config: Json) -> Iterator[Json]:
    """A config and all that are nested in it, such as `text_config` or `decoder`."""
    yield config
    for value in config.values():
        if isinstance(value, dict):
            yield from sections(value)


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

    def applied(self, config: Json, place: str) -> Json:
        """A changed copy of `config`. `place` starts each message: "config.json: "."""
        changed = {}
        for key, value in config.items():
            try:
                changed[key] = self._value(key, value, place)
            except (TypeError, ValueError):
                raise TokTrainError(
                    f"{place}{key} does not have the form that transformers gives it. "
                    "Fix or remove it in a copy of the model."
                ) from None
        self._check_id_arithmetic(config, changed, place)
        return changed

    def _value(self, key: str, value: Any, place: str) -> Any:
        where = place + key
        if value is None or isinstance(value, bool):
            return value
        if "vocab" in key and isinstance(value, int):
            sizes = {self.old.id_limit: self.new.id_limit, self.old_rows: self.new_rows}
            return sizes.get(value, value)
        if key == "tokenizer_class":
            return None  # It named the old tokenizer's. tokenizer_config.json has the new one.
        if key in ("bos_token_id", "eos_token_id", "pad_token_id"):
            return self._role(key.removesuffix("_token_id"), value, where)
        if _ONE_ID.fullmatch(key) or _SEVERAL_IDS.fullmatch(key):
            return self._required(value, where)
        if key == "forced_decoder_ids":
            return [[position, self._required(id_, where)] for position, id_ in value]
        if key == "sequence_bias":
            return [[self._required(ids, where), bias] for ids, bias in value]
        if key in _AVOIDED:
            entries = [self._required(entry, where) for entry in value if self._survives(entry)]
            return entries or (None if value else [])  # transformers refuses empty bad_words_ids.
        if isinstance(value, dict) and value.get("vocab_size", self.old_rows) == self.old_rows:
            return self.applied(value, f"{where}.")
        return value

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
        for id_ in filter(self._is_gone, before):
            if holder is None:
                self.reporter.warn(
                    f"{where} loses {self._described(id_)}: the new tokenizer lacks it, "
                    f"and has no {role} token."
                )
        if isinstance(value, list) or len(after) > 1:
            return after or None
        return after[0] if after else None

    def _described(self, id_: int) -> str:
        token = self.old.tokens.get(id_)
        return f"id {id_}" if token is None else f"the token {quoted(token)}"

    def _check_id_arithmetic(self, before: Json, after: Json, place: str) -> None:
        """Refuse what would break a model that computes with the values of its ids."""
        kind, padding = str(before.get("model_type")), before.get("pad_token_id")
        if _POSITIONS_FOLLOW_PADDING.fullmatch(kind) and after.get("pad_token_id") != padding:
            raise TokTrainError(
                f"{place}a {kind} model counts positions from pad_token_id, which would change "
                f"from {padding} to {after['pad_token_id']}. Give the pad token id {padding}."
            )
        if kind == "clip_text_model" and before.get("eos_token_id") == 2:
            # With this value, CLIP takes the highest id of a text for its end.
            after["eos_token_id"] = self.new_roles.get("eos", after["eos_token_id"])
        last = after.get("no_timestamps_token_id")
        if isinstance(last, int) and any(self.new.ids[token] > last for token in self.new.ordinary):
            raise TokTrainError(
                f"{place}this model reads every id after no_timestamps_token_id as a timestamp, "
                "and the new tokenizer has text there. Extend it with `base.replace` instead."
            )
