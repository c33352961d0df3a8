"""Applies an edit, checks that nothing else changed, and saves the result."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from tok_train.editing.edit import Edit
from tok_train.formats.exactness import differing
from tok_train.runtime.reporting import Reporter
from tok_train.runtime.results import CommandResult
from tok_train.runtime.text import quoted, some_of
from tok_train.storage.file_groups import maintained_files
from tok_train.storage.output_folder import save_folder
from tok_train.tokenizer.file_names import MODEL_CARD
from tok_train.tokenizer.folder import TokenizerFolder
from tok_train.tokenizer.hard_texts import probe_texts
from tok_train.verification.files import check_files, check_hashes, check_templates
from tok_train.verification.findings import WRONG_RESULT, Findings
from tok_train.verification.ids import check_ids
from tok_train.verification.loaders import check_formats, check_transformers
from tok_train.verification.tokens import check_added

_LARGEST_TEXT = 64 * 1024**2
_TEXT_SUFFIXES = (".json", ".jinja", ".md", ".py", ".txt", ".yaml", ".yml")


def require_consistent(folder: TokenizerFolder, reporter: Reporter) -> None:
    """Refuse a tokenizer whose files disagree, since an edit cannot know which one is right."""
    findings = Findings()
    _check_consistency(folder.require_bpe(), findings)
    findings.raise_errors(f"{folder.name} must be fixed before it is edited")
    check_hashes(folder, findings)
    for message in findings.errors:
        reporter.warn(f"{message} The new manifest will list the files as they are now.")


@dataclass
class EditResult(CommandResult):
    output: Path
    vocab_size: int
    # The ids of the tokens that were added, renamed or given a role or kind, by their new names.
    tokens: dict[str, int]
    # Old name -> new name, and role -> token.
    renamed: dict[str, str]
    roles: dict[str, str]
    # For each token whose kind was set: whether it is special.
    special: dict[str, bool]
    # What else has changed, in words.
    _notes: list[str]

    def summary(self) -> str:
        changes = [
            (new, f"{quoted(old)} is now {quoted(new)}") for old, new in self.renamed.items()
        ]
        changes += ((token, f"{quoted(token)} is the {r} token") for r, token in self.roles.items())
        for token, is_special in self.special.items():
            changes.append((token, f"{quoted(token)} is {'special' if is_special else 'ordinary'}"))
        lines = [f"id {self.tokens[token]}: {change}" for token, change in changes]
        last = f"wrote {self.output}: {self.vocab_size} ids, and no id moved"
        return "\n".join([*lines, *self._notes, last])


def save_edit(edit: Edit, output: Path, force: bool, reporter: Reporter) -> EditResult:
    """Write the edited tokenizer and the source's other files to `output`, if the checks pass."""
    source, folder = edit.source, apply_edit(edit, reporter)
    carried = dict(_other_files(source, output.resolve()))
    save_folder(folder, output, force, reporter, carried)
    if source.manifest and MODEL_CARD in source.manifest.files.keys() - source.unchanged:
        reporter.warn(f"{MODEL_CARD} was edited by hand, so it is copied as it is. Update it.")
    gone = [old for old in edit.renamed if old not in edit.expected_ids]
    for name in (*carried, *(name for name in folder.files if name not in maintained_files())):
        if old_names := _mentions(gone, output / name):
            reporter.warn(
                f"{Path(name).name} is copied as it is, and still has {some_of(old_names)}."
            )
    ids = edit.expected_ids
    names = (*edit.appended, *edit.renamed.values(), *edit.roles.values(), *edit.special)
    touched = {name: ids[name] for name in names}
    return EditResult(output, len(ids), touched, edit.renamed, edit.roles, edit.special, edit.notes)


def _other_files(source: TokenizerFolder, output: Path) -> Iterator[tuple[str, Path]]:
    """If the user named a folder, what it holds beside the tokenizer, such as weights."""
    if not source.is_whole_folder or not (top := source.directory):
        return
    for parent, folders, names in os.walk(top):
        folders[:] = [name for name in folders if Path(parent, name).resolve() != output]
        for name in (*names, *(name for name in folders if Path(parent, name).is_symlink())):
            if not source.has(inner := Path(parent, name).relative_to(top).as_posix()):
                yield inner, Path(parent, name)


def _mentions(tokens: list[str], path: Path) -> list[str]:
    """Those of `tokens` that a text file holds."""
    is_text = tokens and path.suffix in _TEXT_SUFFIXES and path.is_file()
    content = path.read_bytes() if is_text and path.stat().st_size <= _LARGEST_TEXT else b""
    return [token for token in tokens if token.encode() in content]


def _check_consistency(folder: TokenizerFolder, findings: Findings) -> None:
    check_ids(folder, findings)
    check_files(folder, findings)
    check_formats(folder, [], findings)


def apply_edit(edit: Edit, reporter: Reporter) -> TokenizerFolder:
    """The edited folder. Raises if it does not match the edit, or has a fault that is new."""
    source, result = edit.source, edit.folder()
    before, after = source.tokenizer, result.tokenizer
    findings = Findings()
    if moved := differing(after.ids, edit.expected_ids):
        findings.errors.append(f"{some_of(moved)} would get other ids.")
    names = [*edit.renamed, *edit.renamed.values(), *edit.appended]
    for text in probe_texts(after):
        expected = [edit.new_ids.get(id_) for id_ in before.loaded.encode(text).ids]
        may_change = None in expected or any(name in text for name in names)
        if not may_change and after.loaded.encode(text).ids != expected:
            findings.errors.append(f"{quoted(text)} would get other ids.")
            break
    check_added(after, [*edit.renamed.values(), *edit.appended, *edit.special], findings)
    _check_consistency(result, findings)
    check_hashes(result, findings)
    findings.raise_errors(WRONG_RESULT)

    # The input may have had these faults already; then the edit is not to blame.
    inherited, earlier = Findings(), Findings()
    check_transformers(result, [], inherited)
    if inherited.errors:
        check_transformers(source, [], earlier)
        # Compare only up to the colon: the rest quotes ids, which pruning changes.
        known = {error.partition(": ")[0] for error in earlier.errors}
        new = [error for error in inherited.errors if error.partition(": ")[0] not in known]
        Findings(errors=new).raise_errors(WRONG_RESULT)
    check_templates(result, inherited)
    for message in (*findings.warnings, *inherited.errors):
        reporter.warn(message)
    return result
