"""Checks that the files of a folder say the same as its tokenizer.json."""

import math
from collections.abc import Iterator

from tok_train.formats.exactness import differing
from tok_train.runtime.text import quoted, some_of
from tok_train.tokenizer.config import content_of, named_tokens, roles_of
from tok_train.tokenizer.file_names import (
    ADDED_TOKENS,
    CONFIG,
    MANIFEST,
    MODEL_CARD,
    MODEL_CONFIGS,
    SPECIALS_MAP,
)
from tok_train.tokenizer.folder import TokenizerFolder
from tok_train.tokenizer.pipeline import TOKEN_FLAGS
from tok_train.verification.findings import OF_EARLIER_RELEASES, Findings
from tok_train.verification.ids import mismatches

# The last merges can leave a language above the target by less than the printed table shows.
_TOLERANCE = 0.005


def check_files(folder: TokenizerFolder, findings: Findings) -> None:
    findings.checked.append("files")
    findings.fail_each(_stale_ids(folder))
    findings.warnings += _other_flags(folder)
    _check_names(folder, findings)
    findings.fail_each(_stale_manifest(folder))
    findings.warnings += _text_as_special(folder)


def _stale_ids(folder: TokenizerFolder) -> Iterator[str]:
    ids = folder.tokenizer.ids
    decoder = folder.config.get("added_tokens_decoder", {})
    declared = {
        CONFIG: [(content_of(entry) or "", id_) for id_, entry in decoder.items()],
        ADDED_TOKENS: list(folder.json(ADDED_TOKENS).items()),
    }
    if manifest := folder.manifest:
        declared[MANIFEST] = [*manifest.special_token_ids.items(), *manifest.reserved_free.items()]
    for name, entries in declared.items():
        if wrong := {token: id_ for token, id_ in entries if str(ids.get(token)) != str(id_)}:
            yield f"{name} {mismatches(wrong, ids)}."


def _check_names(folder: TokenizerFolder, findings: Findings) -> None:
    tokenizer = folder.tokenizer
    ordinary = tokenizer.added.keys() - tokenizer.specials.keys()
    for name in (CONFIG, SPECIALS_MAP):
        named = named_tokens(folder.json(name))
        if unknown := [token for token in named if token not in tokenizer.ids]:
            findings.fail(
                f"{name} names {some_of(unknown)}, which the vocabulary lacks; "
                "transformers would make up new ids."
            )
        if listed := sorted(ordinary.intersection(named)):
            findings.warnings.append(
                f"{name} lists {some_of(listed)} as special, and tokenizer.json does not, so "
                "loaders differ on whether decoding skips them."
            )
    roles = roles_of(folder.json(CONFIG))
    for role, token in roles_of(folder.json(SPECIALS_MAP)).items():
        if roles.get(role, token) != token:
            findings.fail(
                f"{role}_token is {quoted(roles[role])} in {CONFIG} "
                f"but {quoted(token)} in {SPECIALS_MAP}."
            )


def _stale_manifest(folder: TokenizerFolder) -> Iterator[str]:
    manifest, tokenizer = folder.manifest, folder.tokenizer
    if not manifest:
        return
    if (size := manifest.vocab_size) != len(tokenizer.ids):
        yield f"{MANIFEST} has vocab_size {size}, but there are {len(tokenizer.ids)} tokens."
    listed = manifest.special_token_ids
    if other := differing(dict.fromkeys(listed, True), dict.fromkeys(tokenizer.specials, True)):
        yield f"{MANIFEST} and tokenizer.json differ on whether {some_of(other)} are special."


def _other_flags(folder: TokenizerFolder) -> Iterator[str]:
    added = folder.tokenizer.added
    decoder = folder.config.get("added_tokens_decoder", {})
    entries = {content_of(entry): entry for entry in decoder.values() if isinstance(entry, dict)}
    if not entries:
        return
    if absent := [token for token in added if token not in entries]:
        yield f"added_tokens_decoder in {CONFIG} leaves out {some_of(absent)}."
    for flag in TOKEN_FLAGS:
        other = [
            token
            for token, entry in added.items()
            if entries.get(token, {}).get(flag, entry[flag]) != entry[flag]
        ]
        if other:
            yield f"{CONFIG} and tokenizer.json differ on `{flag}` for {some_of(other)}."


def _text_as_special(folder: TokenizerFolder) -> Iterator[str]:
    """Warn of ordinary text used as a special token, as Stable Diffusion 2 pads with `!`."""
    tokenizer = folder.tokenizer
    named = {*tokenizer.specials, *named_tokens(folder.config)} - {tokenizer.unknown}
    in_vocab = sorted(tokenizer.vocab.keys() & named)
    merged = named.intersection(tokenizer.merge_results())
    if plain := [token for token in in_vocab if len(token) == 1 or token in merged]:
        yield (
            f"{some_of(plain)} is ordinary text, but serves as a special token, so transformers "
            "cuts words at it, and `skip_special_tokens` drops it. Use a token of its own."
        )


def check_model(folder: TokenizerFolder, findings: Findings) -> None:
    ids = folder.tokenizer.ids
    roles = {role: token for role, token in roles_of(folder.config).items() if token in ids}
    for name in MODEL_CONFIGS:
        model = folder.json(name)
        if isinstance(rows := model.get("vocab_size"), int) and rows < len(ids):
            findings.fail(
                f"{name} has vocab_size {rows}, but there are {len(ids)} tokens, so the model has "
                "no embedding for some. Edit its tokenizer.json alone, then run `tok-train embed`.",
                f"too few rows in {name}",
                OF_EARLIER_RELEASES,
                len(ids) - rows,
            )
        for role in ("bos", "eos", "pad"):
            given = model.get(f"{role}_token_id")
            listed = given if isinstance(given, list) else [given]
            if role in roles and given is not None and ids[roles[role]] not in listed:
                findings.warnings.append(
                    f"{name} has {role}_token_id {given}, but the {role} token "
                    f"{quoted(roles[role])} is id {ids[roles[role]]}."
                )


def check_target(folder: TokenizerFolder, findings: Findings) -> None:
    """Check the manifest's figures against its recipe's `parity.target`."""
    keys = folder.manifest.to_dict() if folder.manifest else {}
    target = (keys.get("recipe", {}).get("parity") or {}).get("target") or math.inf
    relative = keys.get("parity", {}).get("relative", {})
    if missed := [
        f"{name} {one:.2f}" for name, one in relative.items() if one > target + _TOLERANCE
    ]:
        message = (
            f"`parity.target: {target:g}` is missed. Dev tokens over those of "
            f"{keys['parity']['reference']}: {', '.join(missed)}. Raise the target, or add "
            "text in these languages."
        )
        findings.fail(message, "parity.target", "missed_target")


def check_hashes(folder: TokenizerFolder, findings: Findings) -> None:
    hashes = folder.manifest.files if folder.manifest else {}
    if hashes:
        findings.checked.append("hashes")
    for name in hashes:
        if name == MODEL_CARD:
            continue  # Users may edit it. Its hash only tells edits not to write it again.
        if not folder.has(name):
            findings.fail(f"{name} is listed in {MANIFEST}, but is not in the folder.")
        elif name not in folder.unchanged:
            findings.fail(f"{name} has changed: its SHA-256 is not the manifest's.")
