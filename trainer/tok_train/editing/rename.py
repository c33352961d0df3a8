"""`tok-train rename`: real names, roles and kinds for reserved slots, a template and a class."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from difflib import get_close_matches
from itertools import chain
from pathlib import Path
from typing import Unpack

from pydantic import ValidationError

from tok_train.api.arguments import open_folder
from tok_train.api.command import command
from tok_train.api.options import PathLike, TokenizerLike, WritingOptions
from tok_train.editing.apply import EditResult, save_edit
from tok_train.editing.edit import Edit
from tok_train.recipe.schema import ChatTemplate
from tok_train.runtime.errors import RecipeError
from tok_train.runtime.json_files import Json
from tok_train.runtime.reporting import Reporter
from tok_train.runtime.text import counted, quoted, some_of
from tok_train.runtime.text_files import read_lines
from tok_train.tokenizer.chat import built_in_form, load_template, templates_in
from tok_train.tokenizer.config import GENERIC_CLASS, GENERIC_INPUTS, ROLES, role_keys
from tok_train.tokenizer.file_names import CONFIG
from tok_train.tokenizer.finished import FinishedTokenizer
from tok_train.tokenizer.folder import TokenizerFolder
from tok_train.tokenizer.transformers_classes import (
    LLAMA,
    class_is_exact,
    class_named,
    framing_flags,
    outer_tokens,
)
from tok_train.verification.gate import require_consistent


@command
def rename(
    reporter: Reporter,
    tokenizer: TokenizerLike,
    output: PathLike,
    names: Mapping[str, str] | Sequence[str] | None = None,
    *,
    fill: PathLike | None = None,
    roles: Mapping[str, str] | None = None,
    ordinary: Sequence[str] = (),
    special: Sequence[str] = (),
    chat_template: Mapping[str, object] | PathLike | None = None,
    tokenizer_class: str | None = None,
    **options: Unpack[WritingOptions],
) -> EditResult:
    """Give special or added tokens new names in every file. No id moves.

    Args:
        tokenizer: A path, a model id, a `Result`, or a tokenizer of transformers or `tokenizers`.
        output: The folder to write.
        names: {old: new}, or texts like "OLD=NEW". All apply at once, so names can be swapped.
        fill: A file of names, one a line, for the lowest free reserved slots.
        roles: Such as {"eos": "<|end|>"}, by the new names.
        ordinary: Tokens, by their new names, that `skip_special_tokens=True` is to keep.
        special: Added tokens, by their new names, that become special.
        chat_template: As `output.chat_template` in a recipe, or {"text": JINJA}. It uses the
            new names.
        tokenizer_class: A class of transformers that gives the ids of tokenizer.json.
    """
    source, file = open_folder(tokenizer, reporter), Path(fill) if fill else None
    changes = names or {}, roles or {}, ordinary, special, chat_template, tokenizer_class, file
    edit = renaming(source, reporter, *changes)
    return save_edit(edit, Path(output), options["force"], reporter)


def renaming(
    source: TokenizerFolder,
    reporter: Reporter,
    names: Mapping[str, str] | Sequence[str],
    roles: Mapping[str, str],
    ordinary: Collection[str],
    special: Collection[str],
    chat_template: object,
    class_name: str | None,
    fill: Path | None = None,
) -> Edit:
    """The edit that gives other names, roles and kinds. `rename` has the details."""
    template = None if chat_template is None else _template_text(chat_template, source)
    if not (names or roles or ordinary or special or fill or template or class_name):
        raise RecipeError(
            "give at least one OLD=NEW, --fill, --role, --ordinary, --special, --chat-template or "
            "--tokenizer-class."
        )
    require_consistent(source)
    tokenizer, new_roles = source.tokenizer, dict(roles)
    renamed = dict(names) if isinstance(names, Mapping) else _old_and_new(names, tokenizer.added)
    if fill:
        renamed |= _filled(source, fill, taken={*renamed, *roles.values(), *ordinary, *special})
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
    # A named class would bring back the old name of a role that the config leaves to it.
    edit.config_keys = {
        key: one for key, one in _implied_roles(edit).items() if one in renamed.values()
    }
    if template:
        edit = replace(edit, template=template)
        record["chat_template"] = built_in_form(template) or {"text": template}
        edit.notes.append("the chat template is replaced")
        _tell_what_stays(edit, reporter)
    if class_name:
        edit = replace(edit, config_keys=_class_keys(edit, class_name))
        record["tokenizer_class"] = class_name
        edit.notes.append(f"the class is now {quoted(class_name)}")
    return edit


def _old_and_new(pairs: Sequence[str], tokens: Collection[str]) -> dict[str, str]:
    """A name may itself hold `=`, so each pair is split at the last `=` that follows a token."""
    names: dict[str, str] = {}
    for pair in pairs:
        cuts = [(pair[:at], pair[at + 1 :]) for at, letter in enumerate(pair) if letter == "="]
        if not cuts:
            raise RecipeError(f"{quoted(pair)} is not OLD=NEW.")
        old, new = next((cut for cut in reversed(cuts) if cut[0] in tokens), cuts[0])
        if old in names:
            raise RecipeError(f"{quoted(old)} is given twice. Give each name once.")
        names[old] = new
    return names


def _template_text(given: object, source: TokenizerFolder) -> str:
    has_bos = "bos" in outer_tokens(source.tokenizer)
    if not isinstance(given, Mapping):
        text = load_template(str(given), has_bos=has_bos)
    elif given.keys() == {"text"}:
        text = given["text"]
    else:
        try:
            form = ChatTemplate.model_validate(dict(given)).model_dump()
            text = load_template(form, has_bos=has_bos)
        except ValidationError:
            raise RecipeError(
                "give the chat template as {name: chatml or chatml-tools, bos: true or false, "
                "assistant_mask: true or false}. Only `name` is required."
            ) from None
    if not isinstance(text, str) or not text.strip():
        raise RecipeError("the chat template holds no text. Name a built-in one or a Jinja file.")
    return text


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
    free = source.reserved.intersection(tokenizer.added).difference(taken)
    templates = "\n".join(templates_in(source.config).values())
    slots = [slot for slot in free if slot not in templates]
    if len(names) > len(slots):
        raise RecipeError(
            f"{path} has {counted(len(names), 'name')}, but {source.name} has "
            f"{counted(len(slots), 'free slot')}. `tok-train reserve` adds slots."
        )
    return dict(zip(sorted(slots, key=tokenizer.ids.__getitem__), names, strict=False))


def _tell_what_stays(edit: Edit, reporter: Reporter) -> None:
    config = edit.format_config
    if others := [name for name in templates_in(config) if name != "default"]:
        reporter.note(f"only the default chat template is replaced, and not {some_of(others)}.")
    if edit.source.config.get("response_template") and "response_template" not in config:
        reporter.note("the response_template described the old chat template, so it is removed.")


def _implied_roles(edit: Edit) -> Json:
    """The keys of the roles that the config leaves to its class or to other files."""
    known, written = class_named(edit.source.class_name), edit.source.json(CONFIG)
    roles = (known.roles if known else {}) | edit.source.roles
    specials = edit.source.tokenizer.specials
    roles = {role: edit.new_name(token) for role, token in roles.items() if token in specials}
    return {key: one for key, one in role_keys(roles | edit.roles).items() if key not in written}


def _class_keys(edit: Edit, name: str) -> Json:
    """The config's keys for this class. Raises unless it gives the ids of tokenizer.json."""
    tokenizer, config = edit.after, edit.format_config
    # The old class may have supplied roles, which the config must now name itself.
    keys = _implied_roles(edit) | {"tokenizer_class": name, "auto_map": None, "backend": None}
    if name == GENERIC_CLASS:
        return keys | {key: config.get(key, value) for key, value in GENERIC_INPUTS.items()}
    known = class_named(name)
    if known is LLAMA:
        schemes = [step.get("prepend_scheme") for step in tokenizer.pre_tokenizers]
        keys |= {"legacy": "always" in schemes} | framing_flags(tokenizer)
    if not known or not class_is_exact(known, tokenizer, config | keys):
        raise RecipeError(
            f"--tokenizer-class: {quoted(name)} is not known to give the ids of this "
            f"tokenizer.json in transformers 4 and 5. {GENERIC_CLASS} always does."
        )
    return keys


def _check_names(renamed: dict[str, str], tokenizer: FinishedTokenizer) -> None:
    if twice := [name for name, times in Counter(renamed.values()).items() if times > 1]:
        raise RecipeError(f"{some_of(twice)} is given twice. Give each name once.")
    in_merges = renamed.keys() & chain(chain.from_iterable(tokenizer.merges), tokenizer.first_merge)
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
        if old in in_merges or len(old) == 1 or old in tokenizer.fallback_tokens:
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
