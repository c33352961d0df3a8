"""One change to a tokenizer's tokens, written into every file that names them."""

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import count, filterfalse
from typing import Any

from tok_train.formats.interface import TokenChange
from tok_train.formats.registry import FORMATS, check_format, formats_in, render_format
from tok_train.formats.scored_tokens import unprefixed_tokens, unprefixing_step
from tok_train.runtime.errors import Inexact, RecipeError, TokTrainError
from tok_train.runtime.json_files import Json, json_bytes
from tok_train.runtime.text import quoted
from tok_train.tokenizer.chat import response_entry, template_entry, templates_in
from tok_train.tokenizer.chat_checks import renamed_template
from tok_train.tokenizer.config import (
    ROLES,
    SPECIAL_LISTS,
    content_of,
    framing_keys,
    role_keys,
    roles_of,
)
from tok_train.tokenizer.file_names import (
    ADDED_TOKENS,
    CONFIG,
    MODEL_CARD,
    MODEL_CONFIG,
    MODEL_CONFIGS,
    SETTINGS,
    SPECIALS_MAP,
    TEMPLATE,
    TOKENIZER,
)
from tok_train.tokenizer.finished import FinishedTokenizer
from tok_train.tokenizer.folder import TokenizerFolder
from tok_train.tokenizer.pipeline import added_token, framing_step, joined, with_ids
from tok_train.tokenizer.transformers_classes import class_named, outer_tokens


@dataclass(kw_only=True)
class Edit(TokenChange):
    """A TokenChange, applied to the files of the folder `source`."""

    source: TokenizerFolder
    # The entry for the manifest's list of edits.
    record: Json
    # Only `prune` removes tokens. The others then move down to close the gaps.
    removed: set[str] = field(default_factory=set)
    # The text of a new default chat template.
    template: str | None = None
    # Keys to set in tokenizer_config.json. None removes a key.
    config_keys: Json = field(default_factory=dict)
    # The files that no longer fit. Without the model's config.json, the tokenizer must stand alone.
    left_out: Collection[str] = ()
    # The keys of the manifest that no longer hold.
    stale_keys: Collection[str] = ()
    # Lines for the summary.
    notes: list[str] = field(default_factory=list)

    @cached_property
    def expected_ids(self) -> dict[str, int]:
        ids = self.applied_to_ids(self.before.ids)
        if not self.removed:
            return ids
        return dict(zip(filterfalse(self.removed.__contains__, ids), count(), strict=False))

    def new_id(self, id_: int) -> int | None:
        """The id of a token after the edit, or None if it is removed."""
        return self.expected_ids.get(self.new_name(self.before.tokens.get(id_, "")))

    def folder(self) -> TokenizerFolder:
        """The source after the edit. It has a manifest if the source has one."""
        source, files = self.source, self._new_files()
        kept = {name: one for name, one in source.files.items() if name not in self.left_out}
        old = {name: source.json(name) for name in SETTINGS if source.has(name)}
        needs_config = self.roles or self.template or self.config_keys
        if MODEL_CONFIG in self.left_out or (needs_config and CONFIG not in old):
            old[CONFIG] = source.standalone_config()
        edited = {
            name: self._config(before) if name == CONFIG else self._settings(before)
            for name, before in old.items()
        }
        for name in edited.keys() & {CONFIG, SPECIALS_MAP}:
            edited[name] |= self._special_lists(edited[name], may_create=name == CONFIG)
        for name in kept.keys() & MODEL_CONFIGS:
            edited[name] = self._model_config(source.json(name))
        if source.has(ADDED_TOKENS):
            added = self.applied_to_ids(source.json(ADDED_TOKENS)).keys() - self.removed
            edited[ADDED_TOKENS] = {token: self.expected_ids[token] for token in sorted(added)}
        files |= {name: json_bytes(new) for name, new in edited.items() if new != source.json(name)}
        if self.template and source.template_files:  # transformers prefers them to the config.
            files[TEMPLATE] = self.template.encode()
        for name, text in source.template_files.items():
            if name != TEMPLATE or not self.template:
                files[name] = self._templates(text).encode()
        result = replace(source, files=kept).with_files(files, self.after)
        result = (result.with_stops_of(source) if self.left_out else result).with_stop_tokens()
        for name in formats_in(source.files):
            result = result.with_files(self._format_files(name, result))
        if not (manifest := source.manifest):
            return result
        keys = {key: one for key, one in manifest.to_dict().items() if key not in self.stale_keys}
        keys["edits"] = [*manifest.edits, self.record]
        # A file that another program wrote stays unlisted, even if the edit has updated it.
        theirs = source.files.keys() - manifest.files.keys()
        listed = result.files.keys() - theirs - {MODEL_CARD}
        # A model card that the user has edited is theirs, and is not written again.
        return result.with_manifest(keys, self._free_slots, listed, MODEL_CARD in source.unchanged)

    def _new_files(self) -> dict[str, bytes]:
        return {TOKENIZER: self.after.content + b"\n"}

    def _format_files(self, name: str, result: TokenizerFolder) -> dict[str, bytes]:
        source, one = self.source, FORMATS[name]
        if not all(self.special.values()):  # Some formats treat ordinary added tokens differently.
            check_format(name, self.after, result.format_config)
        if (files := one.edit(source.files, self)) is not None:
            return files
        # Rendering again would lose what another program has put in the files. So they must be
        # unchanged since the manifest listed them, or be just what we would export today.
        if not source.unchanged.issuperset(one.files):
            try:
                ours = one.render(self.before, source.format_config, source.title)
            except Inexact:
                ours = None
            if ours != source.matching(one.files):
                raise TokTrainError(
                    f"{source.place(one.files[0])} is not what tok-train exports from this folder, "
                    "so it cannot be updated. Export it again, or move it away."
                )
        return render_format(name, result)

    @cached_property
    def format_config(self) -> Json:
        """The roles and templates after the edit."""
        return self._config(self.source.format_config)

    @cached_property
    def _free_slots(self) -> set[str]:
        return self.source.reserved - {*self.renamed, *self.roles.values()} | self.appended.keys()

    def _with_kind(self, entry: Json) -> Json:
        token = entry["content"]
        return entry | {"special": self.special[token]} if token in self.special else entry

    def _special_lists(self, settings: Json, may_create: bool) -> Json:
        """The lists of special tokens in `settings`, updated for the tokens that the edit touches.

        transformers 5 counts a token as special only if it has a role or is in such a list.
        """
        keys = [key for key in SPECIAL_LISTS if isinstance(settings.get(key), list)]
        old_roles = (self._replaced(self.source.roles.get(role)) for role in self.roles)
        touched = {*self.renamed.values(), *self.special, *old_roles}
        to_list = touched - {*self._free_slots, *roles_of(self.format_config).values()}
        wanted = [token for token in self.after.specials if token in to_list]
        if wanted and may_create and not keys:
            return {SPECIAL_LISTS[0]: wanted}
        lists = {}
        for key in keys:
            entries = {content_of(entry) or "": entry for entry in settings[key]}
            kept = [entry for token, entry in entries.items() if self.special.get(token, True)]
            lists[key] = kept + [token for token in wanted if token not in entries]
        return lists

    def _replaced(self, value: Any) -> Any:
        return _with_names(value, self.renamed) if self.renamed else value

    @cached_property
    def after(self) -> FinishedTokenizer:
        """The edited tokenizer."""
        before, ids = self.before, self.expected_ids
        added = [self._with_kind(self._replaced(entry)) for entry in before.added.values()]
        added += ({"id": id_} | added_token(token) for token, id_ in self.appended.items())
        steps = {"post_processor": with_ids(self._post_processor(), ids)}
        if before.padding:
            token = self._holder("pad", before.padding["pad_token"])
            steps["padding"] = before.padding | {"pad_id": ids[token], "pad_token": token}
        if listed := unprefixed_tokens(before):
            old, new = unprefixing_step(listed), unprefixing_step(self._replaced(listed))
            normalizers = [new if step == old else step for step in before.pipeline.normalizers]
            steps["normalizer"] = joined("normalizer", normalizers)
        vocab = self.applied_to_vocab(before.vocab)
        model: Json = {"vocab": vocab}
        if self.removed:
            model["vocab"] = {token: id_ for token, id_ in ids.items() if token in vocab}
            added = [entry | {"id": ids[entry["content"]]} for entry in added]
            is_kept = self.removed.isdisjoint
            model["merges"] = [one for one in before.merges if is_kept((*one, before.joined(*one)))]
        if unknown := before.model["unk_token"]:
            model["unk_token"] = self._holder("unk", unknown)
        return before.changed(added=added, model=model, **steps)

    def _holder(self, role: str, token: str) -> str:
        """The token that takes the place of `token` where the file uses that for `role`."""
        is_holder = self.source.roles.get(role) == token
        return self.roles.get(role, self.new_name(token)) if is_holder else self.new_name(token)

    def _post_processor(self) -> Any:
        """With the new names, and with the new tokens of the roles that it puts around a text."""
        before, roles = self.before, self.source.roles
        old, new = outer_tokens(before), {}
        for end, other in ("bos", "cls"), ("eos", "sep"):
            if token := old.get(end):
                new[end] = self._holder(other if roles.get(other) == token else end, token)
        if old and before.post_processors == [framing_step(old, before.ids)]:
            return framing_step(new, self.expected_ids)
        names = {old[end]: new[end] for end in old}
        if len(names) < len(set(new.values())):
            raise RecipeError(
                f"the post-processor puts {quoted(old['bos'])} at both ends of a text, so its two "
                "roles can only move together."
            )
        return _with_names(before.steps["post_processor"], self.renamed | names)

    def _model_config(self, before: Json) -> Json:
        """A model's config after the edit: the id of each role follows its token."""
        after = dict(before)
        if isinstance(languages := before.get("lang_to_id"), dict):  # Whisper's.
            after["lang_to_id"] = {self.new_name(name): id_ for name, id_ in languages.items()}
        for key in before.keys() & {f"{role}_token_id" for role in ROLES}:
            role = key.removesuffix("_token_id")
            given = before[key] if isinstance(before[key], list) else [before[key]]
            tokens = (self._holder(role, self.before.tokens.get(id_, "")) for id_ in given)
            ids = list(dict.fromkeys(map(self.expected_ids.get, tokens, given)))
            after[key] = ids if isinstance(before[key], list) else ids[0]
        return after

    def _config(self, before: Json) -> Json:
        """tokenizer_config.json after the edit."""
        if self.template and not self.source.template_files:
            before = {"chat_template": None} | before
        config = self._settings(before)
        known = class_named(self.source.class_name)
        if not known or not known.adds_bos:  # Such a class needs the flags as they are.
            for role in self.roles.keys() & {"bos", "eos"}:
                config.pop(f"add_{role}_token", None)
        if self.template:
            config.pop("response_template", None)
            config |= response_entry(self.template)
        elif "response_template" in config:
            config["response_template"] = self._response_template(config["response_template"])
        config |= self.config_keys
        for key in self.config_keys:
            if config[key] is None:
                del config[key]
        with_class = {"tokenizer_class": self.source.class_name} | config
        return framing_keys(self.after, with_class) | config

    def _settings(self, before: Json) -> Json:
        """One of the SETTINGS files after the edit. Keys that we do not know are kept."""
        settings = {
            key: self._replaced(value) if "token" in key else value for key, value in before.items()
        }
        if "chat_template" in settings and self.template:
            others = templates_in(before)
            others.pop("default", None)
            settings |= template_entry({"default": self.template} | self._templates(others))
        elif "chat_template" in settings:
            settings["chat_template"] = self._templates(settings["chat_template"])
        if "added_tokens_decoder" in settings:
            entries = settings["added_tokens_decoder"].items()
            decoder = {self.new_id(int(id_)): self._with_kind(one) for id_, one in entries}
            for token, id_ in self.appended.items():
                decoder[id_] = dict(sorted(added_token(token).items()))
            decoder.pop(None, None)  # The removed tokens.
            settings["added_tokens_decoder"] = {str(id_): one for id_, one in decoder.items()}
        for key, value in before.items():
            if key.endswith("_token_id") and type(value) is int and value in self.before.tokens:
                settings[key] = self.new_id(value)
        if settings.get("vocab_size") == len(self.before.ids):
            settings["vocab_size"] = len(self.expected_ids)
        if before.keys() != {"chat_template"}:  # chat_template.json holds no roles.
            settings |= role_keys(self.roles)
        return settings

    def _templates(self, entry: Any) -> Any:
        """A chat template, or a config's list or mapping of them, with the new names."""
        if isinstance(entry, list):
            return [self._templates(part) for part in entry]
        if isinstance(entry, dict):
            return {k: part if k == "name" else self._templates(part) for k, part in entry.items()}
        if self.renamed and isinstance(entry, str):
            return renamed_template(entry, self._renamer(str), self.source.config)
        return entry

    def _response_template(self, value: Any, key: str = "") -> Any:
        """A part of transformers' `response_template`, with the new names in its delimiters."""
        if isinstance(value, dict):
            return {name: self._response_template(part, name) for name, part in value.items()}
        if isinstance(value, list):
            return [self._response_template(part, key) for part in value]
        if self.renamed and isinstance(value, str):
            if key.endswith("_pattern"):
                return self._renamer(re.escape)(value)
            if key in ("open", "close", "start_anchor"):
                return self._renamer(str)(value)
        return value

    def _renamer(self, spelled: Callable[[str], str]) -> Callable[[str], str]:
        """A function that renames tokens in a text. For a regex, `spelled` is `re.escape`."""
        # An old name inside a longer token's name does not count as a use of it.
        tokens = [t for t in self.before.added if any(old in t for old in self.renamed)]
        names = {spelled(token): spelled(self.new_name(token)) for token in tokens}
        pattern = re.compile("|".join(map(re.escape, sorted(names, key=len, reverse=True))))
        return lambda text: pattern.sub(lambda match: names[match[0]], text)


def _with_names(value: Any, names: Mapping[str, str]) -> Any:
    """A copy of a JSON value, with each old token name replaced by the new one."""
    if isinstance(value, dict):
        copy = {
            key: part if key in ("type", "__type", "Sequence") else _with_names(part, names)
            for key, part in value.items()
        }
        if isinstance(by_token := copy.get("special_tokens"), dict):
            copy["special_tokens"] = {names.get(t, t): one for t, one in by_token.items()}
        return copy
    if isinstance(value, list):
        return [_with_names(part, names) for part in value]
    return names.get(value, value) if isinstance(value, str) else value
