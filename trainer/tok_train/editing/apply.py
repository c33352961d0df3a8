"""Writes an edit to a new folder, and checks on the written files that nothing else changed."""

import os
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from tok_train.editing.edit import Edit
from tok_train.formats.exactness import differing
from tok_train.runtime.reporting import Reporter
from tok_train.runtime.results import CommandResult
from tok_train.runtime.text import quoted, some_of
from tok_train.storage.file_names import MODEL_CARD, MODEL_CONFIGS, maintained_files
from tok_train.storage.folder import TokenizerFolder
from tok_train.storage.output_folder import claim_folder, link_or_copy
from tok_train.tokenizer.hard_texts import probe_texts
from tok_train.verification.files import check_files, check_hashes, check_templates
from tok_train.verification.findings import WRONG_RESULT, Findings
from tok_train.verification.ids import check_ids
from tok_train.verification.loaders import check_formats, check_transformers
from tok_train.verification.tokens import check_added

# Larger files are weights, and are hard-linked. Smaller ones are copied, so they can be edited.
_LARGEST_COPY = 64 * 1024**2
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


def apply_edit(edit: Edit, output: Path, force: bool, reporter: Reporter) -> EditResult:
    """Write the edited tokenizer and the source's other files to `output`, if the checks pass."""
    source = edit.source
    with claim_folder(output, force, reporter=reporter, inputs=[source.origin]) as target:
        files = edit.files()
        found = _files_of(source, {target.path, target.workspace})
        by_name = {path.relative_to(source.path).as_posix(): path for path in found}
        carried = {name: path for name, path in by_name.items() if name not in files}
        same_card = source.read(carried.keys() & {MODEL_CARD})
        target.require_replaceable([*files, *carried], same_card)

        def finish(staging: Path) -> None:
            for name, path in carried.items():
                _carry(path, staging / name)
            check_written(edit, staging, reporter)

        target.publish(files, finish)
    if same_card and MODEL_CARD in source.listed_files:
        reporter.warn(f"{MODEL_CARD} was edited by hand, so it is copied as it is. Update it.")
    for path in carried.values():
        if old_names := _mentions(path, edit):
            reporter.warn(f"{path.name} is copied as it is, and still has {some_of(old_names)}.")
    ids = edit.expected_ids
    names = (*edit.appended, *edit.renamed.values(), *edit.roles.values(), *edit.special)
    touched = {name: ids[name] for name in names}
    return EditResult(
        output,
        len(ids),
        touched,
        edit.renamed,
        edit.roles,
        edit.special,
        warnings=reporter.warnings,
    )


def _files_of(source: TokenizerFolder, skipped: set[Path]) -> Iterator[Path]:
    """Every file, if the user named the folder. Otherwise only those of the tokenizer."""
    if not source.is_whole_folder:
        yield from (source.path / n for n in (*maintained_files(), *MODEL_CONFIGS) if source.has(n))
        return
    for parent, folders, names in os.walk(source.path):
        folders[:] = [name for name in folders if Path(parent, name).resolve() not in skipped]
        links = [name for name in folders if Path(parent, name).is_symlink()]
        yield from (Path(parent, name) for name in (*names, *links))


def _carry(path: Path, copy: Path) -> None:
    copy.parent.mkdir(parents=True, exist_ok=True)
    real = path.resolve()
    if not real.is_file():
        copy.symlink_to(real)
    elif real.stat().st_size > _LARGEST_COPY:
        link_or_copy(real, copy)
    else:
        shutil.copy2(real, copy)


def _mentions(path: Path, edit: Edit) -> list[str]:
    """The old token names in a text file that is copied without being edited."""
    gone = [old for old in edit.renamed if old not in edit.expected_ids]
    is_text = path.suffix in _TEXT_SUFFIXES and path.name not in maintained_files()
    if not gone or not is_text or not path.is_file() or path.stat().st_size > _LARGEST_COPY:
        return []
    content = path.read_bytes()
    return [old for old in gone if old.encode() in content]


def _check_consistency(folder: TokenizerFolder, findings: Findings) -> None:
    check_ids(folder, findings)
    check_files(folder, findings)
    check_formats(folder, [], findings)


def check_written(edit: Edit, staging: Path, reporter: Reporter) -> None:
    """Raise if the files in `staging` do not match the edit, or have a fault that is new."""
    source, result = edit.source, TokenizerFolder.find(str(staging))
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
