"""`tok-train rename`: real names and roles for reserved slots, at the ids they have."""

from collections import Counter
from collections.abc import Collection, Sequence
from difflib import get_close_matches
from pathlib import Path

from tok_train.editing.apply import apply_edit, open_consistent
from tok_train.editing.edit import Edit
from tok_train.runtime.errors import RecipeError
from tok_train.runtime.reporting import Reporter
from tok_train.runtime.text import quoted, some_of
from tok_train.tokenizer.finished import ROLES, Vocabulary, roles_of


def rename(
    reference: str,
    output: Path,
    pairs: Sequence[str],
    roles: Sequence[str],
    force: bool,
    reporter: Reporter,
) -> Edit:
    """`pairs` are OLD=NEW and `roles` are ROLE=TOKEN. All the pairs apply at once."""
    if not pairs and not roles:
        raise RecipeError("give at least one OLD=NEW or --role ROLE=TOKEN.")
    source = open_consistent(reference, reporter)
    vocabulary = source.vocabulary
    renamed = _renamed([_split(pair, vocabulary) for pair in pairs], vocabulary)
    specials = [renamed.get(token, token) for token in vocabulary.specials]
    new_roles = dict(_role(assignment, specials) for assignment in roles)
    record = {"rename": renamed, "roles": new_roles}
    edit = Edit(source, record, renamed=renamed, roles=new_roles)
    apply_edit(edit, output, force, reporter)

    added_to_texts = {id_ for ids in vocabulary.framing for id_ in ids}
    for role, token in roles_of(source.config).items():
        id_ = vocabulary.ids[token]
        in_use = id_ in added_to_texts or token == vocabulary.model.get("unk_token")
        if in_use and role in new_roles and edit.expected_ids[new_roles[role]] != id_:
            reporter.warn(f"the {role} role has moved, but encoding still gives id {id_} for it.")
    return edit


def _split(pair: str, vocabulary: Vocabulary) -> tuple[str, str]:
    """A name may hold `=` itself, so the cut is the one that leaves a token on the left."""
    cuts = [(pair[:at], pair[at + 1 :]) for at, letter in enumerate(pair) if letter == "="]
    if not cuts:
        raise RecipeError(f"{quoted(pair)} is not OLD=NEW.")
    for old, new in reversed(cuts):
        if old in vocabulary.added:
            return old, new
    old = cuts[0][0]
    if old in vocabulary.ids:
        raise RecipeError(
            f"{quoted(old)} is not a special or added token, so it cannot be renamed. "
            "`tok-train reserve` adds slots."
        )
    raise RecipeError(f"there is no token {quoted(old)}.{_nearest(old, vocabulary.added)}")


def _renamed(pairs: list[tuple[str, str]], vocabulary: Vocabulary) -> dict[str, str]:
    for names in zip(*pairs, strict=True):
        if twice := [name for name, times in Counter(names).items() if times > 1]:
            raise RecipeError(f"{some_of(twice)} is given twice. Give each name once.")
    renamed = dict(pairs)
    in_merges = {token for pair in vocabulary.merges for token in (*pair, "".join(pair))}
    for old, new in pairs:
        if not new or new != new.encode(errors="replace").decode():
            raise RecipeError(f"the new name of {quoted(old)} is empty or not UTF-8.")
        if new in vocabulary.ids and new not in renamed:
            raise RecipeError(
                f"{quoted(new)} is id {vocabulary.ids[new]} already. Choose another name."
            )
        if old in in_merges or old in vocabulary.reachable or old in vocabulary.fallback_tokens:
            raise RecipeError(
                f"{quoted(old)} is also a symbol or a learned token, which text needs. "
                "Rename a reserved slot instead."
            )
    return renamed


def _role(assignment: str, specials: list[str]) -> tuple[str, str]:
    role, _, token = assignment.partition("=")
    if role not in ROLES or not token:
        raise RecipeError(
            f"--role {quoted(assignment)} is not ROLE=TOKEN. The roles are {', '.join(ROLES)}."
        )
    if token not in specials:
        raise RecipeError(
            f"--role {role}: there is no special token {quoted(token)} after the renaming."
            + _nearest(token, specials)
        )
    return role, token


def _nearest(name: str, tokens: Collection[str]) -> str:
    near = get_close_matches(name, list(tokens), n=1)
    return f" Did you mean {quoted(near[0])}?" if near else ""
