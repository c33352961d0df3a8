"""`tok-train rename`: real names and roles for reserved slots, at the ids they have."""

from collections import Counter
from collections.abc import Collection, Mapping
from difflib import get_close_matches
from pathlib import Path

from tok_train.editing.apply import EditResult, apply_edit, require_consistent
from tok_train.editing.edit import Edit
from tok_train.runtime.errors import RecipeError
from tok_train.runtime.reporting import Reporter
from tok_train.runtime.text import quoted, some_of
from tok_train.storage.folder import TokenizerFolder
from tok_train.tokenizer.finished import FinishedTokenizer
from tok_train.tokenizer.roles import ROLES, roles_of


def rename_tokens(
    source: TokenizerFolder,
    output: Path,
    names: Mapping[str, str],
    roles: Mapping[str, str],
    force: bool,
    reporter: Reporter,
) -> EditResult:
    """Write `source` to `output` with `names` (old: new, all at once) and `roles` (role: new)."""
    if not names and not roles:
        raise RecipeError("give at least one OLD=NEW or --role ROLE=TOKEN.")
    require_consistent(source, reporter)
    tokenizer, renamed, new_roles = source.tokenizer, dict(names), dict(roles)
    _check_names(renamed, tokenizer)
    _check_roles(new_roles, [renamed.get(token, token) for token in tokenizer.specials])
    record = {"rename": renamed, "roles": new_roles}
    edit = Edit(source, record, renamed=renamed, roles=new_roles)
    result = apply_edit(edit, output, force, reporter)

    added_to_texts = {id_ for ids in tokenizer.framing for id_ in ids}
    for role, token in roles_of(source.config).items():
        id_ = tokenizer.ids[token]
        in_use = id_ in added_to_texts or token == tokenizer.model.get("unk_token")
        if in_use and role in new_roles and edit.expected_ids[new_roles[role]] != id_:
            reporter.warn(f"the {role} role has moved, but encoding still gives id {id_} for it.")
    return result


def _check_names(renamed: dict[str, str], tokenizer: FinishedTokenizer) -> None:
    if twice := [name for name, times in Counter(renamed.values()).items() if times > 1]:
        raise RecipeError(f"{some_of(twice)} is given twice. Give each name once.")
    in_merges = {token for pair in tokenizer.merges for token in (*pair, "".join(pair))}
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
