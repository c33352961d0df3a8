"""`tok-train export`: one extra format of a finished tokenizer."""

from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from tok_train.formats.exactness import Inexact
from tok_train.formats.gguf_format import split_name
from tok_train.formats.registry import check_format, render_format, try_loader
from tok_train.formats.tekken_format import TEKKEN
from tok_train.runtime.errors import RecipeError, TokTrainError
from tok_train.runtime.json_files import json_bytes
from tok_train.runtime.reporting import Reporter
from tok_train.runtime.results import CommandResult
from tok_train.storage.export_record import RECORD, original_of, record_with
from tok_train.storage.folder import CONFIG, TOKENIZER, TokenizerFolder
from tok_train.storage.manifest import MANIFEST
from tok_train.verification.findings import Findings
from tok_train.verification.ids import check_ids
from tok_train.verification.loaders import missing_model_warning


@dataclass
class ExportResult(CommandResult):
    output: Path
    files: list[Path]
    # For GGUF: llama.cpp's name for the split, which its converter needs too.
    split: str | None = None


def export_format(
    source: TokenizerFolder, name: str, output: Path, force: bool, reporter: Reporter
) -> ExportResult:
    """Add the files of one format to a folder, and list them in its manifest if it has one.

    Args:
        source: The tokenizer to export.
        name: A key of FORMATS.
        output: The folder. It may hold other files, but none of another tokenizer.
        force: Whether files of the same names may be replaced.
        reporter: Is told what the format's user must make up for.
    """
    findings = Findings()
    check_ids(source.require_bpe(), findings)
    findings.raise_errors(f"{source.name} must be fixed first")
    output = output.expanduser()
    if output.exists() and not output.is_dir():
        raise RecipeError(f"{output} is a file. Give -o a folder.")
    target = TokenizerFolder(str(output), output / TOKENIZER)
    if target.has(TOKENIZER):
        _require_same_tokenizer(source, target)
        source = target
    caveats = check_format(name, source.tokenizer, source.format_config)
    files = render_format(name, source.tokenizer, source.format_config, source.title)
    if source is not target:
        _require_same_exports(source, target, name)
    paths = [output / file_name for file_name in files]
    if not force and (present := [path for path in paths if path.exists()]):
        raise RecipeError(f"{present[0]} exists already. Add --force, or use another -o.")
    if not target.has(TOKENIZER):
        original = original_of(source.resaved(), source.roles)
        files[RECORD] = json_bytes(record_with(output, original, files))
    if manifest := target.manifest:
        files[MANIFEST] = json_bytes(manifest.listing(files).to_dict())

    output.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=output, prefix=".tok-train") as scratch:
        for file_name, content in files.items():
            Path(scratch, file_name).write_bytes(content)
        if name == "gguf":
            _try_llama_cpp(Path(scratch), source, reporter)
        for file_name in files:
            Path(scratch, file_name).replace(output / file_name)
    for caveat in caveats:
        reporter.warn(caveat)
    split = split_name(source.tokenizer) if name == "gguf" else None
    if split and (warning := missing_model_warning(source)):
        reporter.warn(warning)
    return ExportResult(output, paths, split, warnings=reporter.warnings)


def _require_same_tokenizer(source: TokenizerFolder, target: TokenizerFolder) -> None:
    if source.source_file.resolve() == target.file.resolve():
        return
    same_roles = not source.roles or source.roles == target.roles
    if not same_roles or source.resaved().document != target.resaved().document:
        raise _another_tokenizer(target)


def _require_same_exports(source: TokenizerFolder, target: TokenizerFolder, name: str) -> None:
    """For a folder without a tokenizer.json, which may hold a tokenizer in other formats."""
    if target.path.resolve() == source.origin.resolve():
        return

    def agrees(other: str) -> bool:
        try:
            try_loader(other, target.path, source.tokenizer, None)
        except Inexact:
            return False
        return True

    # Files of this same format are replaced, but a config beside them would stay.
    staying = [other for other in target.formats if other != name or target.has(CONFIG)]
    if target.has(TEKKEN) or not all(map(agrees, staying)):
        raise _another_tokenizer(target)


def _another_tokenizer(target: TokenizerFolder) -> RecipeError:
    return RecipeError(
        f"{target.name} holds another tokenizer, which these files would contradict. "
        "Use another -o."
    )


def _try_llama_cpp(folder: Path, source: TokenizerFolder, reporter: Reporter) -> None:
    try:
        try_loader("gguf", folder, source.tokenizer)
    except Inexact as reason:
        raise TokTrainError(f"the gguf format would not be exact: {reason}.") from None
    except RecipeError as missing:
        reporter.note(f"the file was not tried in its loader: {missing}")
