"""`tok-train export`: one extra format of a finished tokenizer."""

from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from tok_train.formats.exactness import Inexact
from tok_train.formats.registry import check_format, render_format, try_loader
from tok_train.runtime.errors import RecipeError, TokTrainError
from tok_train.runtime.reporting import Reporter
from tok_train.runtime.results import CommandResult
from tok_train.storage.folder import TokenizerFolder
from tok_train.verification.findings import Findings
from tok_train.verification.ids import check_ids


@dataclass
class ExportResult(CommandResult):
    output: Path
    files: list[Path]


def export_format(
    source: TokenizerFolder, name: str, output: Path, force: bool, reporter: Reporter
) -> ExportResult:
    """Add the files of the format `name` to the folder `output`, which may hold others."""
    findings = Findings()
    check_ids(source.require_bpe(), findings)
    findings.raise_errors(f"{source.name} must be fixed first")
    caveats = check_format(name, source.tokenizer)
    files = render_format(name, source.tokenizer, source.config, source.title)
    output = output.expanduser()
    if output.exists() and not output.is_dir():
        raise RecipeError(f"{output} is a file. Give -o a folder.")
    paths = [output / file_name for file_name in files]
    if not force and (present := [path for path in paths if path.exists()]):
        raise RecipeError(f"{present[0]} exists already. Add --force, or use another -o.")

    output.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=output, prefix=".tok-train") as scratch:
        for file_name, content in files.items():
            Path(scratch, file_name).write_bytes(content)
        if name == "gguf":
            _try_llama_cpp(Path(scratch), source, reporter)
        for path in paths:
            Path(scratch, path.name).replace(path)
    for caveat in caveats:
        reporter.warn(caveat)
    return ExportResult(output, paths, warnings=reporter.warnings)


def _try_llama_cpp(folder: Path, source: TokenizerFolder, reporter: Reporter) -> None:
    try:
        try_loader("gguf", folder, source.tokenizer)
    except Inexact as reason:
        raise TokTrainError(f"the gguf format would not be exact: {reason}.") from None
    except RecipeError as missing:
        reporter.note(f"the file was not tried in its loader: {missing}")
