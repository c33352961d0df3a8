"""`tok-train export`: adds the files of another format to a folder."""

from dataclasses import dataclass
from pathlib import Path

from tok_train.formats.exactness import Inexact
from tok_train.formats.registry import FORMATS, check_format, readers, render_format, try_loader
from tok_train.runtime.errors import RecipeError
from tok_train.runtime.json_files import json_bytes
from tok_train.runtime.reporting import Reporter
from tok_train.runtime.results import CommandResult
from tok_train.storage.file_names import CONFIG, EXPORT_RECORD, TOKENIZER
from tok_train.storage.folder import TokenizerFolder
from tok_train.storage.manifest import export_record_with
from tok_train.storage.output_folder import claim_for_adding
from tok_train.tokenizer.config import roles_of
from tok_train.verification.ids import require_sound_ids
from tok_train.verification.loaders import absence_warnings


@dataclass
class ExportResult(CommandResult):
    output: Path
    files: list[Path]
    # For GGUF: llama.cpp's name for the split, which its converter needs too.
    split: str | None = None


def export_format(
    source: TokenizerFolder, name: str, output: Path, force: bool, reporter: Reporter
) -> ExportResult:
    """Add the files of one format to a folder, and list them in its manifest if it has one."""
    require_sound_ids(source)
    output = output.expanduser()
    with claim_for_adding(output, reporter) as folder:
        target = TokenizerFolder(str(output), output / TOKENIZER)
        if not _may_join(source, target, name):
            raise RecipeError(
                f"{output} holds another tokenizer, which these files would contradict. "
                "Use another -o."
            )
        if target.has(TOKENIZER):
            source = target
        caveats = check_format(name, source.tokenizer, source.format_config)
        paths = [output / file_name for file_name in FORMATS[name].files]
        if not force and (present := [path for path in paths if path.exists()]):
            raise RecipeError(f"{present[0]} exists already. Add --force, or use another -o.")
        files = render_format(name, source.tokenizer, source.format_config, source.title, reporter)
        if not target.has(TOKENIZER):
            files[EXPORT_RECORD] = json_bytes(
                export_record_with(output, source.as_original(), files)
            )
        folder.add(files)
    # A split's name is for converting a model, which may also need a format that the folder lacks.
    if split := FORMATS[name].split_name(source.tokenizer):
        caveats += absence_warnings(source)
    for caveat in caveats:
        reporter.warn(caveat)
    return ExportResult(output, paths, split, warnings=reporter.warnings)


def _may_join(source: TokenizerFolder, target: TokenizerFolder, name: str) -> bool:
    """Whether all that stays in `target`, once the format `name` is added, agrees with `source`."""
    if target.has(TOKENIZER):
        if source.source_file.resolve() == target.file.resolve():
            return True
        same_roles = not roles_of(source.config) or source.roles == target.roles
        return same_roles and source.resaved().document == target.resaved().document
    if target.path.resolve() == source.origin.resolve():
        return True
    # A format that is only read has no loader to compare with.
    if any(target.has(one.files[0]) for other, one in readers().items() if other not in FORMATS):
        return False
    try:
        for other in target.formats:
            # Files of the same format are replaced, but a config beside them would stay.
            if other != name or target.has(CONFIG):
                try_loader(other, target.path, source.tokenizer, None)
    except Inexact:
        return False
    return True
