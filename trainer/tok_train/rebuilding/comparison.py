"""Compares a folder with the one that `rebuild` made from its manifest, and names the causes."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from tok_train.runtime.errors import RecipeError, TokTrainError
from tok_train.runtime.json_files import Json
from tok_train.runtime.results import CommandResult
from tok_train.runtime.text import counted, printable, some_of
from tok_train.runtime.versions import __version__
from tok_train.storage.file_groups import loaded_files
from tok_train.tokenizer.chat import templates_in
from tok_train.tokenizer.file_names import (
    CONFIG,
    GENERATION_CONFIG,
    MANIFEST,
    MODEL_CARD,
    MORE_TEMPLATES,
    TEMPLATE,
    TOKENIZER,
)
from tok_train.tokenizer.folder import TokenizerFolder
from tok_train.tokenizer.manifest import Manifest, file_hashes

# What a manifest says of the tokenizer itself, which no release or setting may change.
_FACTS = ("vocab_size", "special_token_ids", "reserved_free", "fillers")


@dataclass
class RebuildResult(CommandResult):
    # True if nothing is in `differences`.
    ok: bool = True
    output: Path | None = None
    # The files that came back byte for byte.
    same: list[str] = field(default_factory=list)
    # Each file, input or library version that differs.
    differences: list[str] = field(default_factory=list)
    # What the manifest does not allow to be compared, and why.
    unchecked: list[str] = field(default_factory=list)
    _name: str = ""

    def summary(self) -> str:
        lines = [
            f"the same, byte for byte: {', '.join(self.same) or 'no file'}",
            *(f"not checked: {one}" for one in self.unchecked),
            *(f"differs: {one}" for one in self.differences),
            f"{self._name} {'follows' if self.ok else 'does not follow'} from its manifest.",
        ]
        return "\n".join(map(printable, lines))

    def quiet_summary(self) -> str:
        return "" if self.ok else str(self)


def compare_rebuilt(
    folder: TokenizerFolder, rebuilt: TokenizerFolder, has_settings: bool
) -> RebuildResult:
    """`has_settings` is true if --set changed the recipe."""
    old, new = rebuildable_manifest(folder), rebuildable_manifest(rebuilt)
    hashes = file_hashes(rebuilt.files)
    versions = {name: old.versions.get(name) for name in new.versions}
    is_same_release = versions["tok-train"] == new.versions["tok-train"]
    result = RebuildResult(_name=folder.name)
    for name, listed in old.files.items():
        if name == MODEL_CARD and name not in folder.unchanged:
            result.unchecked.append(f"{name}: it was edited by hand.")
        elif name not in folder.unchanged:
            result.differences.append(f"{name} was changed or removed after it was written.")
        elif hashes.get(name) == listed:
            result.same.append(name)
        elif name == MODEL_CARD and (has_settings or not is_same_release):
            result.unchecked.append(f"{name}: its text follows the recipe's paths and the release.")
        elif name == CONFIG and not is_same_release and (keys := _gained_keys(folder, rebuilt)):
            result.unchecked.append(f"{name}: its keys agree, and this release adds {keys}.")
        else:
            fate = "comes back with other bytes" if name in hashes else "is not made again"
            result.differences.append(f"{name} {fate}.")
    has_other_files = len(result.same) + len(result.unchecked) < len(old.files)
    result.differences += _changed_inputs(old, new, result.unchecked)
    names = sorted(path.name for path in Path(folder.name).iterdir() if path.is_file())
    added = _added_overrides(folder, old)
    result.differences += (f"{name} was added, and loaders read it." for name in added)
    if unlisted := [name for name in names if name not in (*old.files, MANIFEST, *added)]:
        result.unchecked.append(f"{some_of(unlisted)}: not listed in the manifest.")

    other_versions = [
        f"{name} is {new.versions[name]} here, and was {version or 'not recorded'}"
        for name, version in versions.items()
        if version != new.versions[name]
    ]
    if has_other_files:
        result.differences += filter(None, [*(f"{one}." for one in other_versions), made_by(old)])
        if any("prune" in edit for edit in old.edits):
            result.unchecked.append("the text that `prune` read: the manifest has no digest of it.")
    before, after = old.to_dict(), new.to_dict()
    # An edited card is the user's, and after `embed` the generation config is the model's.
    theirs = (new.files.keys() - old.files.keys()) & {MODEL_CARD, GENERATION_CONFIG}
    after["files"] = {name: new.files[name] for name in new.files if name not in theirs}
    # A new .DS_Store beside the corpus is no difference.
    was, now = ([one.pop("left_out", {}) for one in keys["sources"]] for keys in (before, after))
    changed = [key for key in before | after if before.get(key) != after.get(key)]
    has_other_facts = any(key in before for key in changed if key in _FACTS)
    if folder.files[MANIFEST] == rebuilt.files[MANIFEST]:
        result.same.append(MANIFEST)
    elif (other_versions or has_settings) and not has_other_facts:
        why = "; ".join(other_versions) or "it records the values of --set"
        result.unchecked.append(f"{MANIFEST}, apart from its inputs and ids: {why}.")
    elif not result.differences and (changed or not (theirs or was != now)):
        result.differences.append(f"{MANIFEST} differs in {some_of(changed) or 'its layout'}.")
    result.ok = not result.differences
    return result


def _added_overrides(folder: TokenizerFolder, manifest: Manifest) -> list[str]:
    """The files that change what loaders see, and that the manifest does not list."""
    inline = templates_in(folder.json(CONFIG)).get("default", "")
    copies = [TEMPLATE] if folder.template_files.get(TEMPLATE) == inline else []
    files = folder.matching([*loaded_files(), MORE_TEMPLATES])
    return [name for name in files if name not in (*manifest.files, *copies)]


def _gained_keys(folder: TokenizerFolder, rebuilt: TokenizerFolder) -> str:
    """The config's new keys, if nothing else in it has changed."""
    old, new = folder.json(CONFIG), rebuilt.json(CONFIG)
    is_kept = all(key in new and new[key] == value for key, value in old.items())
    return some_of(key for key in new if key not in old) if is_kept else ""


def _changed_inputs(old: Manifest, new: Manifest, unchecked: list[str]) -> Iterator[str]:
    """The sources and files that differ. Adds to `unchecked` those that the manifest lacks."""
    if len(old.sources) != len(new.sources):
        sources = counted(len(new.sources), "source")
        yield f"the corpus has {sources} now, and had {len(old.sources)}."
    for before, now in zip(old.sources, new.sources, strict=False):
        label = f"the source {now['source']}"
        if "digest" not in before:
            unchecked.append(f"the words of {label}: the manifest has only its size.")
        if changes := _changes(before, now, ("digest", "documents", "bytes", "commit")):
            yield f"{label} has changed: {changes}."
    for before, now in zip(old.superword_sources, new.superword_sources, strict=False):
        if changes := _changes(before, now, ("digest",)):
            yield f"`superwords` read other words from {now['source']}: {changes}."
    for before, now in zip(old.edits, new.edits, strict=False):
        if _changes(before.get("prune", {}), now.get("prune", {}), ("keep_sha256",)):
            yield f"the input {before['prune'].get('keep')} (prune --keep) has changed."
    recorded, found = (
        {f"{one.get('file')} ({one.get('key')})": one.get("sha256") for one in manifest.inputs}
        for manifest in (old, new)
    )
    if not any("digest" in source for source in old.sources):
        unchecked += (f"{name}: the manifest has no SHA-256 for it." for name in found)
        return
    for name in recorded | found:
        if recorded.get(name) != found.get(name):
            fate = (
                "is gone" if name not in found else "has changed" if name in recorded else "is new"
            )
            yield f"the input {name} {fate}."


def _changes(before: Json, now: Json, keys: tuple[str, ...]) -> str:
    changed = (key for key in keys if key in before and before[key] != now.get(key))
    return ", ".join(f"{key} {before[key]} became {now.get(key)}" for key in changed)


def made_by(manifest: Manifest) -> str:
    """For a folder of another release: which one can rebuild it. Otherwise nothing."""
    if (release := manifest.versions.get("tok-train")) == __version__:
        return ""
    return (
        f"tok-train {release} made this folder. If a fault that CHANGELOG.md lists has been "
        "corrected since, only that release rebuilds it."
    )


def rebuildable_manifest(folder: TokenizerFolder) -> Manifest:
    manifest = folder.manifest
    if manifest is None:
        raise RecipeError(f"{folder.name} has no {MANIFEST} from tok-train. Name a trained folder.")
    if not manifest.recipe:
        raise RecipeError(
            f"{folder.name} was not trained by tok-train, so its manifest has no recipe to "
            "rebuild it from. `tok-train verify` checks its files against the manifest."
        )
    if TOKENIZER not in manifest.files:
        raise TokTrainError(
            f"{folder.place(MANIFEST)}: `files` lacks {TOKENIZER}, so there is nothing to compare. "
            "Restore the manifest."
        )
    return manifest
