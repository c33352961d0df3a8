"""`tok-train export`: adds the files of another format to a folder."""

from dataclasses import dataclass
from pathlib import Path
from typing import Unpack

from tok_train.api.arguments import open_folder
from tok_train.api.command import command
from tok_train.api.options import PathLike, TokenizerLike, WritingOptions
from tok_train.formats.export_record import Original, export_record
from tok_train.formats.gguf_format import split_name
from tok_train.formats.registry import (
    FORMATS,
    check_format,
    formats_in,
    readers,
    render_format,
    try_loader,
)
from tok_train.runtime.errors import Inexact, RecipeError
from tok_train.runtime.reporting import Reporter
from tok_train.runtime.results import CommandResult
from tok_train.storage.output_folder import claim_for_adding, refuse_to_overwrite
from tok_train.storage.reading import read_folder
from tok_train.tokenizer.config import roles_of
from tok_train.tokenizer.file_names import (
    CONFIG,
    CORE,
    EXPORT_RECORD,
    MANIFEST,
    MODEL_CARD,
    TOKENIZER,
)
from tok_train.tokenizer.folder import TokenizerFolder
from tok_train.verification.findings import Findings
from tok_train.verification.gate import gate, require_sound_ids
from tok_train.verification.loaders import absence_warnings, check_formats


@dataclass
class ExportResult(CommandResult):
    output: Path
    files: list[Path]
    # For GGUF: llama.cpp's name for the split, which its converter needs too.
    split: str | None = None

    def summary(self) -> str:
        lines = [f"wrote {path}" for path in self.files]
        if self.split:
            lines.append(f"llama.cpp's name for this split (tokenizer.ggml.pre) is {self.split}")
        return "\n".join(lines)


@command
def export(
    reporter: Reporter,
    tokenizer: TokenizerLike,
    output: PathLike,
    format: str,
    *,
    inexact: bool = False,
    **options: Unpack[WritingOptions],
) -> ExportResult:
    """Write a tokenizer in another format, or raise TokTrainError if that would change its ids.

    If the folder has a manifest, that lists the new files.

    Args:
        tokenizer: A path, a model id, a `Result`, or a tokenizer of transformers or `tokenizers`.
        output: The folder to add the files to.
        format: Its name, such as "tiktoken". `tok-train export --help` lists them all.
        inexact: Write it although its loader gives other ids for some text, and record that.
    """
    source, name, output = open_folder(tokenizer, reporter), format, Path(output)
    require_sound_ids(source)
    check_format(name, source.tokenizer, source.format_config)
    with claim_for_adding(output, reporter) as folder:
        target = read_folder(output)
        if not _may_join(source, target, name):
            raise RecipeError(
                f"{output} holds another tokenizer, which these files would contradict. "
                "Use another -o."
            )
        if target.has(TOKENIZER):
            source = target
        paths = [output / file_name for file_name in FORMATS[name].files]
        refuse_to_overwrite(paths, [source.source])
        if not options["force"] and (present := [path for path in paths if path.exists()]):
            raise RecipeError(f"{present[0]} exists already. Add --force, or use another -o.")
        result = exported(source, name, inexact, reporter)
        files = result.matching(FORMATS[name].files)
        if not target.has(TOKENIZER):
            files[EXPORT_RECORD] = export_record(target, Original.of(source), files, inexact)
        elif target.manifest:
            if result.files.get(MODEL_CARD) != target.files.get(MODEL_CARD):
                files |= result.matching([MODEL_CARD])
            files[MANIFEST] = result.files[MANIFEST]  # Last, so that it never lists a missing file.
        folder.add(files)
    # A split's name is for converting a model, which may also need a format that the folder lacks.
    if split := split_name(source.tokenizer) if name == "gguf" else None:
        for warning in absence_warnings(source):
            reporter.warn(warning)
    return ExportResult(output, paths, split)


def exported(
    source: TokenizerFolder, name: str, inexact: bool, reporter: Reporter
) -> TokenizerFolder:
    """`source` with the files of a format, once its loader has agreed."""
    caveats = check_format(name, source.tokenizer, source.format_config)
    files = render_format(name, source.with_stop_tokens())
    # Only the new files are judged: the export is not to blame for the faults of its source.
    alone, findings = TokenizerFolder(source.name, source.matching(CORE)), Findings()
    check_formats(alone.with_files(files, source.tokenizer), [], findings)
    allowed = ["inexact"] if inexact else source.recipe_allows
    gate(alone, reporter, allowed, override="To accept that, add --inexact.", findings=findings)
    for note in caveats.notes:
        reporter.note(note)
    folder = source.with_listed(files)
    if caveats.differences and folder.manifest and not folder.manifest.excuses("", "inexact"):
        return folder.with_manifest_keys(allow=[*(folder.manifest.allow or ()), "inexact"])
    return folder


def _may_join(source: TokenizerFolder, target: TokenizerFolder, name: str) -> bool:
    """Whether all that stays in `target`, once the format `name` is added, agrees with `source`."""
    if target.has(TOKENIZER):
        same_roles = not roles_of(source.config) or source.roles == target.roles
        one, other = source.tokenizer, target.tokenizer
        is_same = one.content == other.content or one.loaded.to_str() == other.loaded.to_str()
        return same_roles and is_same
    if source.source and source.source.resolve().parent == Path(target.name).resolve():
        return True
    # A format that is only read has no loader to compare with.
    if any(target.has(one.files[0]) for kind, one in readers().items() if kind not in FORMATS):
        return False
    try:
        for present in formats_in(target.files):
            # Files of the same format are replaced, but a config beside them would stay.
            if present != name or target.has(CONFIG):
                try_loader(present, target.files, source.tokenizer, None)
    except Inexact:
        return False
    return True
