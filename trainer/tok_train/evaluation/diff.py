"""`tok-train diff`: what changed from one tokenizer to another."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import compress, count
from operator import ne
from os.path import commonprefix
from typing import Any, Literal, Unpack

from tok_train.api.arguments import open_folder
from tok_train.api.command import command
from tok_train.api.corpora import open_corpora
from tok_train.api.options import CorpusLike, MeasuringOptions, TokenizerLike
from tok_train.encoding.text_changes import CorpusChange, LineComparer, token_text
from tok_train.runtime.errors import TokTrainError
from tok_train.runtime.json_files import Json
from tok_train.runtime.reporting import Reporter
from tok_train.runtime.results import Answer
from tok_train.runtime.secrets import without_keys
from tok_train.runtime.text import counted, printable, some_of
from tok_train.tokenizer.chat import templates_in
from tok_train.tokenizer.config import (
    GENERIC_CLASSES,
    GENERIC_INPUTS,
    NO_LIMIT,
    ROLES,
    carried_config,
    role_keys,
    roles_of,
)
from tok_train.tokenizer.file_names import CONFIG, MANIFEST, MODEL_CONFIG, MODEL_CONFIGS
from tok_train.tokenizer.finished import FinishedTokenizer
from tok_train.tokenizer.folder import TokenizerFolder
from tok_train.tokenizer.normal_form import normal_decoder
from tok_train.tokenizer.pipeline import flattened
from tok_train.tokenizer.transformers_classes import class_named

_TOKENS_SHOWN = 8
_SETTING_WIDTH = 90
_MORE_MERGES = "merges are appended"
# The values that transformers takes for keys that a config leaves out, and may write when it saves.
_CONFIG_DEFAULTS = GENERIC_INPUTS | {
    "model_max_length": NO_LIMIT,
    "padding_side": "right",
    "truncation_side": "right",
    "errors": "replace",
    "trim_offsets": True,
}
_ADDED_OPTIONS = ("special", "normalized", "lstrip", "rstrip", "single_word")


@dataclass(frozen=True)
class SettingChange:
    name: str
    old: Any
    new: Any


@dataclass(frozen=True)
class IdChange:
    # Bytes that are not UTF-8 are written as \xNN.
    text: str
    # None on the side that lacks the token.
    old_id: int | None
    new_id: int | None

    @property
    def has_moved(self) -> bool:
        return self.old_id is not None and self.new_id is not None

    def __str__(self) -> str:
        if self.has_moved:
            return f"{self.old_id} -> {self.new_id}: '{self.text}'"
        side = f"+ {self.new_id}" if self.old_id is None else f"- {self.old_id}"
        return f"{side}: '{self.text}'"


@dataclass(frozen=True)
class Renaming:
    id: int
    old: str
    new: str


@dataclass(frozen=True)
class MergeChanges:
    old: int
    new: int
    # How many merges at the start of both lists are the same.
    common_start: int


@dataclass
class DiffResult(Answer):
    old: str
    new: str
    old_size: int
    new_size: int
    # The pipeline, the model's options, those of added tokens, the config and the stop tokens.
    settings: list[SettingChange]
    merges: MergeChanges
    # Special and added tokens: ids that got a new name; tokens that came, went or moved.
    renamed: list[Renaming]
    special_tokens: list[IdChange]
    # Ordinary tokens, in id order.
    moved: list[IdChange]
    gained: list[IdChange]
    lost: list[IdChange]
    # Whether none of the above differs.
    same: bool = False
    # Whether a model trained with the old tokenizer can use the new one; and if not, why.
    compatible: bool = False
    incompatibilities: list[str] = field(default_factory=list)
    # Whether it is compatible, but for merges that follow the old ones, as after `base`.
    extends: bool = False
    corpora: dict[str, CorpusChange] = field(default_factory=dict)
    # Those of the two that have no exact tokenizer.json, so that the closest one was compared.
    inexact: list[str] = field(default_factory=list)

    def summary(self) -> str:
        return "\n".join(map(printable, self._lines()))

    def _lines(self) -> Iterator[str]:
        yield f"- {self.old}: {self.old_size:,} ids"
        yield f"+ {self.new}: {self.new_size:,} ids"
        for change in self.settings:
            yield from _setting(change)
        merges = self.merges
        if merges.common_start < max(merges.old, merges.new):
            yield (
                f"merges: {merges.old:,} -> {merges.new:,}; "
                f"the first {merges.common_start:,} are the same"
            )
        renamed = [f"{each.id}: '{each.old}' -> '{each.new}'" for each in self.renamed]
        yield from _listed("special tokens renamed", renamed)
        yield from _listed("special tokens changed", self.special_tokens)
        yield from _listed("ids moved", self.moved)
        yield from _listed("tokens gained", self.gained)
        yield from _listed("tokens lost", self.lost)
        if self.same:
            yield "They are the same."
        elif not (self.moved or any(each.has_moved for each in self.special_tokens)):
            yield "Every token that both have keeps its id."
        if self.extends and not self.compatible:
            yield "It extends the old one: a model needs `embed`, and then fine-tuning."
        elif self.incompatibilities:
            yield "A model trained with the old tokenizer cannot use the new one:"
            yield from (f"  {reason}" for reason in self.incompatibilities)
        elif not self.same:
            yield "They are compatible: a model trained with the old one can use the new one."
        for name, change_in_corpus in self.corpora.items():
            yield from _corpus(name, change_in_corpus)

    def require(self, expectation: str) -> None:
        """Raise TokTrainError, with this result, unless the two are as `--expect` says."""
        reasons = "; ".join(self.incompatibilities)
        if self.inexact:
            fault = f"{self.inexact[0]} cannot be imported exactly, so --expect cannot be checked."
        elif expectation == "same" and not self.same:
            fault = f"{self.new} is not the same as {self.old}."
        elif expectation == "compatible" and not self.compatible:
            fault = f"{self.new} is not compatible with {self.old}: {reasons}."
        elif expectation == "extends" and not self.extends:
            fault = f"{self.new} does not extend {self.old}: {reasons}."
        else:
            return
        error = TokTrainError(fault)
        error.result = self
        raise error


@command
def diff(
    reporter: Reporter,
    old: TokenizerLike,
    new: TokenizerLike,
    corpus: CorpusLike | None = None,
    *,
    expect: Literal["same", "compatible", "extends"] | None = None,
    inexact: bool = False,
    **options: Unpack[MeasuringOptions],
) -> DiffResult:
    """Find what changed from one BPE tokenizer to another.

    Args:
        old, new: A path, a model id, a `Result`, or a tokenizer of transformers or `tokenizers`.
        corpus: Text in which to find lines that the two cut differently, as for `audit`.
        expect: Raise TokTrainError unless the two are the "same", or "compatible", or the new one
            "extends" the old one.
        inexact: Use the closest tokenizer for another format's file, if there is no exact one.
    """
    corpora = open_corpora(corpus, reporter, options)
    before, after = (
        open_folder(one, reporter, inexact=inexact).require_bpe() for one in (old, new)
    )
    comparer = LineComparer(before.tokenizer, after.tokenizer, (before.name, after.name))
    result = _diff_of(before, after, comparer)
    for name, text in corpora.items():
        result.corpora[name] = comparer.compare(name, text.read(name, reporter), options["threads"])
    if expect:
        result.require(expect)
    return result


def _diff_of(old: TokenizerFolder, new: TokenizerFolder, comparer: LineComparer) -> DiffResult:
    """Compare two tokenizers' files. `comparer` is theirs, and `corpora` stays empty."""
    before, after, moved = old.tokenizer, new.tokenizer, comparer.moved
    # The ids of the tokens that only the new tokenizer has.
    gained = (after.tokens.keys() - before.tokens) | (after.tokens.keys() & moved)
    gained -= set(moved.values())
    renamed = {
        id_: Renaming(id_, token, after.tokens[id_])
        for id_ in sorted(gained & moved.keys())
        if moved[id_] is None and after.tokens[id_] in after.added
        if (token := before.tokens[id_]) in before.added or token in before.fillers
    }
    special: list[IdChange] = []
    ordinary: list[IdChange] = []

    def note(side: FinishedTokenizer, token: str, old_id: int | None, new_id: int | None) -> None:
        change = IdChange(without_keys(token_text(side, token)), old_id, new_id)
        (special if token in before.added or token in after.added else ordinary).append(change)

    for id_ in sorted(moved.keys() - renamed):
        note(before, before.tokens[id_], id_, moved[id_])
    for id_ in sorted(gained - renamed.keys()):
        note(after, after.tokens[id_], None, id_)

    shorter = min(len(before.merges), len(after.merges))
    common = next(compress(count(), map(ne, before.merges, after.merges)), shorter)
    merges = MergeChanges(len(before.merges), len(after.merges), common)
    settings = _changed_settings(old, new)
    result = DiffResult(
        old=old.name,
        new=new.name,
        old_size=len(before.tokens),
        new_size=len(after.tokens),
        settings=settings,
        merges=merges,
        renamed=list(renamed.values()),
        special_tokens=special,
        moved=[each for each in ordinary if each.has_moved],
        gained=[each for each in ordinary if each.old_id is None],
        lost=[each for each in ordinary if each.new_id is None],
        same=not (settings or moved or gained) and merges.old == merges.new == common,
        inexact=[one.name for one in (old, new) if one.differences],
    )
    result.incompatibilities = list(_incompatibilities(result, old, new, comparer.respelled))
    result.compatible = not result.incompatibilities
    result.extends = result.incompatibilities in ([], [_MORE_MERGES])
    return result


def _incompatibilities(
    result: DiffResult, old: TokenizerFolder, new: TokenizerFolder, respelled: list[int]
) -> Iterator[str]:
    """Every change but appended tokens, named slots, padding, a new role or a first template."""
    before, after = old.tokenizer, new.tokenizer
    free = old.reserved | before.fillers
    # How a slot is matched may change, since the model has never seen it.
    harmless = {"padding", *(f"options of {token}" for token in free)}
    for change in result.settings:
        key = change.name.removeprefix("config.")
        if key == "tokenizer_class":
            yield "transformers may give other ids: `tokenizer_class` or a setting of it differs"
        elif key.removesuffix("_token") in ROLES:
            if change.old and before.ids[change.old] != after.ids.get(change.new):
                yield f"the {key.removesuffix('_token')} role has moved or is gone"
        elif key.startswith("chat_template"):
            if change.old:
                yield "the chat template has changed or is gone"
        elif key == "split_special_tokens" or (key == change.name and key not in harmless):
            yield f"a setting has changed: {change.name}"
    if result.merges.common_start < result.merges.old:
        yield "the merges differ"
    elif result.merges.new > result.merges.old:
        yield _MORE_MERGES
    taken = (id_ for id_ in respelled if before.tokens[id_] not in free or id_ not in after.tokens)
    if changed := [before.tokens[id_] for id_ in taken]:
        yield f"not reserved, but moved, removed or renamed: {some_of(changed)}"


def _changed_settings(old: TokenizerFolder, new: TokenizerFolder) -> list[SettingChange]:
    either = old.tokenizer.added_ids | new.tokenizer.added_ids
    added = [token for token in either if token in old.tokenizer.ids and token in new.tokenizer.ids]
    before, after = (_settings(folder.tokenizer, added) for folder in (old, new))
    # A lone tokenizer.json has no config, which is not the same as an empty one.
    if all(one.has(CONFIG) or one.is_whole_folder for one in (old, new)):
        before |= _config(old)
        after |= _config(new)
    # `save_pretrained` leaves the stop tokens to the model, so its folder does not tell them.
    if all(any(map(one.has, (MANIFEST, *MODEL_CONFIGS))) for one in (old, new)):
        for settings, one in ((before, old), (after, new)):
            settings["config.stop_tokens"] = sorted(set(one.stop_tokens))
    if all(old.tokenizer.framed(pair) == new.tokenizer.framed(pair) for pair in (False, True)):
        after["post_processor"] = before["post_processor"]
    return [
        SettingChange(name, before.get(name), after.get(name))
        for name in before | after
        if before.get(name) != after.get(name)
    ]


def _settings(tokenizer: FinishedTokenizer, added: list[str]) -> Json:
    settings: Json = {
        "normalizer": tokenizer.normalizers or None,
        "pre_tokenizer": tokenizer.pre_tokenizers or None,
        "post_processor": tokenizer.post_processors or None,
        "decoder": normal_decoder(flattened(tokenizer.steps["decoder"])) or None,
    }
    settings |= {"truncation": tokenizer.truncation, "padding": tokenizer.padding}
    # Some files write "" where others write null.
    settings |= {f"model.{key}": value or None for key, value in tokenizer.model.items()}
    for token in added:
        entry = tokenizer.added.get(token)
        settings[f"options of {token}"] = entry and [
            key for key in _ADDED_OPTIONS if entry.get(key)
        ]
    return settings


def _config(folder: TokenizerFolder) -> Json:
    """The config without defaults, and without what only repeats tokenizer.json."""
    known, specials = class_named(folder.class_name), folder.tokenizer.specials
    implied = {role: one for role, one in known.roles.items() if one in specials} if known else {}
    roles = {role: one for role, one in implied.items() if f"{role}_token" not in folder.config}
    if roles_of(folder.config) or folder.has(MODEL_CONFIG):  # Otherwise they are only guessed.
        roles |= folder.roles
    config = carried_config(folder.config, folder.tokenizer.added) | role_keys(roles)
    config = {key: one for key, one in config.items() if one and one != _CONFIG_DEFAULTS.get(key)}
    for name, text in templates_in(folder.config).items():
        config["chat_template" + f".{name}" * (name != "default")] = text
    if isinstance(config.get("chat_template"), list):
        del config["chat_template"]
    # For a named class, transformers 5 builds a pipeline of its own, and ignores the file's.
    if folder.class_name not in (None, *GENERIC_CLASSES) and not folder.exact_class_keys():
        settings = {key: folder.config.get(key) for key in known.settings} if known else {}
        name = str(folder.class_name).removesuffix("Fast")
        config["tokenizer_class"] = [name, {key: one for key, one in settings.items() if one}]
    return {f"config.{key}": value for key, value in config.items()}


def _listed(title: str, items: Sequence[object]) -> Iterator[str]:
    if items:
        yield f"{title}: {len(items):,}"
        yield from (f"  {item}" for item in items[:_TOKENS_SHOWN])
    if len(items) > _TOKENS_SHOWN:
        yield f"  and {len(items) - _TOKENS_SHOWN:,} more, which --json lists"


def _setting(change: SettingChange) -> Iterator[str]:
    """Long values are shown around their first difference."""
    old, new = (json.dumps(value, ensure_ascii=False) for value in (change.old, change.new))
    shared = len(commonprefix([old, new]))  # noqa: RUF071
    start = 0 if shared < _SETTING_WIDTH * 2 // 3 else shared - _SETTING_WIDTH // 3
    yield f"{change.name}:"
    for sign, text in (("-", old), ("+", new)):
        end = start + _SETTING_WIDTH
        yield f"  {sign} {'…' * bool(start)}{text[start:end]}{'…' * (len(text) > end)}"


def _corpus(name: str, change: CorpusChange) -> Iterator[str]:
    growth = change.new_tokens / max(change.old_tokens, 1) - 1
    yield ""
    yield (
        f"{name}: {change.changed_lines:,} of {counted(change.lines, 'line')} are cut differently; "
        f"{change.old_tokens:,} -> {change.new_tokens:,} tokens ({growth:+.1%})"
    )
    for example in change.examples:
        yield f"  a line of {counted(example.old_count, 'token')}, now {example.new_count:,}:"
        yield f"    - {'|'.join(example.old)}"
        yield f"    + {'|'.join(example.new)}"
