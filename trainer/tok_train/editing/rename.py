"""`tok-train rename`: real names, roles and kinds for reserved slots, a template and a class."""

import json
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path

from tok_train.editing.apply import EditResult, apply_edit, require_consistent
from tok_train.editing.edit import Edit
from tok_train.formats.exactness import class_is_exact
from tok_train.runtime.errors import RecipeError
from tok_train.runtime.json_files import Json
from tok_train.runtime.reporting import Reporter
from tok_train.runtime.text import counted, quoted, some_of
from tok_train.runtime.text_files import read_lines
from tok_train.storage.file_names import CONFIG
from tok_train.storage.folder import TokenizerFolder
from tok_train.tokenizer.chat import built_in_form, templates_in
from tok_train.tokenizer.chat_checks import bos_mismatch, check_template
from tok_train.tokenizer.config import GENERIC_CLASS, GENERIC_INPUTS, ROLES, role_keys, roles_of
from tok_train.tokenizer.finished import FinishedTokenizer
from tok_train.tokenizer.transformers_classes import LLAMA, class_named, framing_flags


def rename_tokens(
    source: TokenizerFolder,
    output: Path,
    names: Mapping[str, str],
    roles: Mapping[str, str],
    *,
    ordinary: Collection[str],
    special: Collection[str],
    fill: Path | None,
    template: str | None,
    class_name: str | None,
    force: bool,
    reporter: Reporter,
) -> EditResult:
    """Write `source` to `output` with other names, roles and kinds. api.rename has the details."""
    if not (names or roles or ordinary or special or fill or template or class_name):
        raise RecipeError(
            "give at least one OLD=NEW, --fill, --role, --ordinary, --special, --chat-template or "
            "--tokenizer-class."
        )
    require_consistent(source, reporter)
    tokenizer, renamed, new_roles = source.tokenizer, dict(names), dict(roles)
    if fill:
        renamed |= _filled(source, fill, taken={*names, *roles.values(), *ordinary, *special})
    _check_names(renamed, tokenizer)
    kinds = dict.fromkeys(ordinary, False) | dict.fromkeys(special, True)
    if both := [token for token in ordinary if token in special]:
        raise RecipeError(f"{some_of(both)} is given to --ordinary and to --special. Choose one.")
    _check_kinds(kinds, source, renamed, new_roles)
    was_special = {renamed.get(token, token): True for token in tokenizer.specials}
    _check_roles(new_roles, [token for token, is_so in (was_special | kinds).items() if is_so])
    # The record is enough to repeat the edit: it names none of the user's files.
    record: Json = {"rename": renamed, "roles": new_roles} | ({"special": kinds} if kinds else {})
    edit = Edit(tokenizer, renamed, {}, new_roles, kinds, source=source, record=record)
    if template:
        edit = replace(edit, template=template)
        record["chat_template"] = built_in_form(template) or {"text": template}
        _check_template(edit, template, reporter)
    if class_name:
        edit = replace(edit, config_keys=_class_keys(edit, class_name))
        record["tokenizer_class"] = class_name
    result = apply_edit(edit, output, force, reporter)

    for role, token in roles_of(source.config).items():
        id_ = tokenizer.ids[token]
        has_moved = role in new_roles and edit.expected_ids[new_roles[role]] != id_
        if has_moved and token in _added_by_encoding(tokenizer):
            reporter.warn(f"the {role} role has moved, but encoding still gives id {id_} for it.")
    return result


def _added_by_encoding(tokenizer: FinishedTokenizer) -> set[str | None]:
    """The unknown token, and those that the post-processor puts around a text."""
    return {tokenizer.unknown, *(tokenizer.tokens[n] for ids in tokenizer.framing for n in ids)}


def _filled(source: TokenizerFolder, path: Path, taken: Collection[str]) -> dict[str, str]:
    """Slot -> name, for the names in a file and the lowest free slots that are not `taken`."""
    lines = read_lines(path)
    for number, line in enumerate(lines, 1):
        if line.strip() not in ("", line):
            raise RecipeError(
                f"{path}, line {number}: {quoted(line)} starts or ends with whitespace. "
                "Remove that, or give this name as OLD=NEW."
            )
    if not (names := [line for line in lines if line.strip()]):
        raise RecipeError(f"{path} holds no names. Write one on each line.")
    tokenizer = source.tokenizer
    slots = source.reserved.intersection(tokenizer.added).difference(taken)
    if len(names) > len(slots):
        raise RecipeError(
            f"{path} has {counted(len(names), 'name')}, but {source.name} has "
            f"{counted(len(slots), 'free slot')}. `tok-train reserve` adds slots."
        )
    return dict(zip(sorted(slots, key=tokenizer.ids.__getitem__), names, strict=False))


def _check_template(edit: Edit, template: str, reporter: Reporter) -> None:
    config = edit.format_config
    if warning := check_template(template, config, edit.after.added):
        reporter.warn(warning)
    if warning := bos_mismatch(config):
        reporter.warn(warning)
    if others := [name for name in templates_in(config) if name != "default"]:
        reporter.warn(f"only the default chat template is replaced, and not {some_of(others)}.")
    if edit.source.config.get("response_template") and "response_template" not in config:
        reporter.warn("the response_template described the old chat template, so it is removed.")


def _class_keys(edit: Edit, name: str) -> Json:
    """The config's keys for this class. Raises unless it gives the ids of tokenizer.json."""
    after, config = edit.after, edit.format_config
    tokenizer = FinishedTokenizer(json.loads(after.loaded.to_str()))  # With every default key.
    # The old class may have supplied roles, which the config must now name itself.
    old_class = class_named(edit.source.class_name)
    implied = old_class.roles if old_class else {}
    roles = {role: edit.new_name(token) for role, token in implied.items()} | roles_of(config)
    written = edit.source.json(CONFIG)
    keys = {
        key: token
        for key, token in role_keys(roles).items()
        if key not in written and token in tokenizer.specials
    }
    keys |= {"tokenizer_class": name, "auto_map": None, "backend": None}
    if name == GENERIC_CLASS:
        return keys | {key: config.get(key, value) for key, value in GENERIC_INPUTS.items()}
    known = class_named(name)
    if known is LLAMA:
        schemes = [step.get("prepend_scheme") for step in tokenizer.pre_tokenizers]
        keys |= {"legacy": "always" in schemes} | framing_flags(tokenizer.document)
    if not known or not class_is_exact(known, tokenizer, config | keys):
        raise RecipeError(
            f"--tokenizer-class: {quoted(name)} is not known to give the ids of this "
            f"tokenizer.json in transformers 4 and 5. {GENERIC_CLASS} always does."
        )
    return keys


def _check_names(renamed: dict[str, str], tokenizer: FinishedTokenizer) -> None:
    if twice := [name for name, times in Counter(renamed.values()).items() if times > 1]:
        raise RecipeError(f"{some_of(twice)} is given twice. Give each name once.")
    in_merges = {token for pair in tokenizer.merges for token in (*pair, tokenizer.joined(*pair))}
    for old, new in renamed.items():
        if old not in tokenizer.ids:
            raise RecipeError(f"there is no token {quoted(old)}.{_nearest(old, tokenizer.added)}")
        if old not in tokenizer.added:
            raise RecipeError(
                f"{quoted(old)} is not a special or added token, so it cannot be renamed. "
                "`tok-train reserve` adds slots."
            )
        if not new or new != new.encode(errors="replace").decode():
            raise RecipeError(f"the new name of {quoted(old)} is empty or not UTF-8.")
        if new in tokenizer.ids and new not in renamed:
            raise RecipeError(
                f"{quoted(new)} is id {tokenizer.ids[new]} already. Choose another name."
            )
        if old in in_merges or old in tokenizer.reachable or old in tokenizer.fallback_tokens:
            raise RecipeError(
                f"{quoted(old)} is also a symbol or a learned token, which text needs. "
                "Rename a reserved slot instead."
            )


def _check_kinds(
    kinds: dict[str, bool], source: TokenizerFolder, renamed: dict[str, str], roles: dict[str, str]
) -> None:
    tokenizer = source.tokenizer
    old_names = {renamed.get(token, token): token for token in tokenizer.added}
    kept_roles = {token: role for role, token in source.roles.items() if role not in roles}
    for token, is_special in kinds.items():
        flag = "--special" if is_special else "--ordinary"
        if (old := old_names.get(token)) is None:
            raise RecipeError(
                f"{flag}: there is no special or added token {quoted(token)} after the renaming."
                + _nearest(token, old_names)
            )
        if not is_special and old in kept_roles:
            raise RecipeError(
                f"{flag}: {quoted(token)} is the {kept_roles[old]} token, which transformers "
                "always treats as special. Give that role to another token with --role."
            )
        if not is_special and old in _added_by_encoding(tokenizer):
            raise RecipeError(f"{flag}: encoding itself adds {quoted(token)}, so it stays special.")


def _check_roles(roles: dict[str, str], specials: list[str]) -> None:
    for role, token in roles.items():
        if role not in ROLES or not token:
            raise RecipeError(
                f"--role {quoted(role)} is not ROLE=TOKEN. The roles are {', '.join(ROLES)}."
            )
        if token not in specials:
            raise RecipeError(
                f"--role {role}: there is no special token {quoted(token)} after the renaming."
                + _nearest(token, specials)
            )


def _nearest(name: str, tokens: Collection[str]) -> str:
    near = get_close_matches(name, list(tokens), n=1)
    return f" Did you mean {quoted(near[0])}?" if near else ""
