"""Applies an edit, checks that nothing else changed, and saves the result."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from tok_train.editing.edit import Edit
from tok_train.formats.exactness import differing
from tok_train.runtime.reporting import Reporter
from tok_train.runtime.results import CommandResult
from tok_train.runtime.text import quoted, some_of
from tok_train.storage.file_groups import maintained_files
from tok_train.storage.output_folder import save_folder
from tok_train.tokenizer.file_names import MODEL_CARD, MODEL_CONFIG, MODEL_CONFIGS
from tok_train.tokenizer.folder import TokenizerFolder
from tok_train.tokenizer.hard_texts import probe_texts
from tok_train.verification.gate import Refusal, gate

_LARGEST_TEXT = 64 * 1024**2
_WEIGHTS_SUFFIXES = (".safetensors", ".bin", ".pt", ".pth", ".h5", ".msgpack", ".onnx")
_TEXT_SUFFIXES = (".json", ".jinja", ".md", ".py", ".txt", ".yaml", ".yml")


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
    source = edit.source
    carried = dict(_other_files(source, output.resolve()))
    rows = source.json(MODEL_CONFIG).get("vocab_size")
    has_weights = any(name.endswith(_WEIGHTS_SUFFIXES) for name in carried)
    is_outgrown = edit.appended and isinstance(rows, int) and rows < len(edit.expected_ids)
    if is_outgrown and not has_weights:  # With weights, the gate refuses.
        reporter.note(f"{MODEL_CONFIG} is left out, as it has fewer ids. `embed` resizes a model.")
        edit = replace(edit, left_out=[MODEL_CONFIG])
    folder = apply_edit(edit, reporter)
    save_folder(folder, output, force, reporter, carried)
    if source.manifest and MODEL_CARD in source.manifest.files.keys() - source.unchanged:
        reporter.warn(f"{MODEL_CARD} was edited by hand, so it is copied as it is. Update it.")
    gone = [old for old in edit.renamed if old not in edit.expected_ids]
    for name in (*carried, *sorted(folder.files.keys() - {*maintained_files(), *MODEL_CONFIGS})):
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
    # Links are followed, since a link in the output would share its files with the input.
    seen = {output, top.resolve()}
    for parent, folders, names in os.walk(top, followlinks=True):
        folders[:] = [name for name in folders if Path(parent, name).resolve() not in seen]
        seen.update(Path(parent, name).resolve() for name in folders)
        for path in filter(Path.is_file, (Path(parent, name) for name in names)):
            if not source.has(inner := path.relative_to(top).as_posix()):
                yield inner, path


def _mentions(tokens: list[str], path: Path) -> list[str]:
    """Those of `tokens` that a text file holds."""
    is_text = tokens and path.suffix in _TEXT_SUFFIXES and path.is_file()
    content = path.read_bytes() if is_text and path.stat().st_size <= _LARGEST_TEXT else b""
    return [token for token in tokens if token.encode() in content]


def apply_edit(edit: Edit, reporter: Reporter) -> TokenizerFolder:
    """The edited folder. Raises if it does not match the edit, or has a fault that is new."""
    source, result = edit.source, edit.folder()
    before, after = source.tokenizer, result.tokenizer
    if after.ids != edit.expected_ids:
        raise Refusal([f"{some_of(differing(after.ids, edit.expected_ids))} would get other ids."])
    names = [*edit.renamed, *edit.renamed.values(), *edit.appended]
    starts = {name[0] for name in names}
    for text in probe_texts(after):
        expected = [edit.new_id(id_) for id_ in before.encode(text)]
        has_name = not starts.isdisjoint(text) and any(name in text for name in names)
        if None not in expected and not has_name and after.encode(text) != expected:
            raise Refusal([f"{quoted(text)} would get other ids."])
    return gate(result, reporter, source.recipe_allows, source)
