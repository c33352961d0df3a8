"""`tok-train import`: a tokenizer in any format that we read, as the standard folder."""

import json
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Unpack

from tok_train.api.arguments import open_folder
from tok_train.api.command import command
from tok_train.api.options import AS_GIVEN, PathLike, TokenizerLike, WritingOptions
from tok_train.runtime.errors import RecipeError
from tok_train.runtime.json_files import Json
from tok_train.runtime.reporting import Reporter
from tok_train.runtime.results import CommandResult
from tok_train.runtime.text_files import read_lines
from tok_train.storage.output_folder import save_folder
from tok_train.tokenizer.config import rewritten_config
from tok_train.tokenizer.folder import TokenizerFolder
from tok_train.tokenizer.transformers_classes import decoder_without_class
from tok_train.transport import local_path
from tok_train.verification.gate import gate, require_sound_ids
from tok_train.verification.loaders import origin_warnings


@dataclass
class ImportResult(CommandResult):
    output: Path
    # The format that was read.
    format: str
    vocab_size: int
    special_token_ids: dict[str, int]
    roles: dict[str, str]
    # With `inexact`: where the tokenizer differs from the format's own loader.
    differences: list[str]

    def summary(self) -> str:
        sizes = f"{self.vocab_size:,} ids ({len(self.special_token_ids):,} special)"
        return f"wrote {self.output}: {sizes}, read as {self.format}"


@command
def import_tokenizer(
    reporter: Reporter,
    path: TokenizerLike,
    output: PathLike,
    *,
    split: str | None = None,
    special_tokens: Annotated[PathLike | Mapping[str, int] | Sequence[str] | None, AS_GIVEN] = None,
    inexact: bool = False,
    **options: Unpack[WritingOptions],
) -> ImportResult:
    """Write the standard folder for a tokenizer in another format, with the same ids.

    Raises TokTrainError if it would encode any text differently from the format's own loader,
    unless `inexact` is set.

    Args:
        path: A file, a folder or a model id, with a tokenizer.json or in any format that
            `tok-train import --help` lists.
        output: The folder to write.
        split: A preset such as "llama3", or a regex, for a format that holds none.
        special_tokens: {token: id}; or a list of tokens, which follow the last id; or a file that
            holds either as JSON, or one token a line.
        inexact: Write the closest tokenizer if there is no exact one, and say where it differs.
    """
    tokens = None if special_tokens is None else _read_special_tokens(special_tokens)
    source = open_folder(path, reporter, split=split, special_tokens=tokens, inexact=inexact)
    require_sound_ids(source)
    tokenizer = source.tokenizer
    config = rewritten_config(tokenizer, source.roles, source.reserved, source.config)
    # The config names the generic class, so the file must do all that the source's class did.
    if (decoder := decoder_without_class(tokenizer)) != tokenizer.steps["decoder"]:
        tokenizer = tokenizer.changed(decoder=decoder)
    origin: Json = {"format": source.format, "file": source.source and source.source.name}
    if source.differences:
        origin |= {"inexact": True, "differences": source.differences}
    folder = TokenizerFolder.of(source.name, tokenizer, config, source=source.source)
    folder = folder.stopping_at(source.stop_ids).with_stop_tokens()
    keys = {
        "name": source.title,
        "allow": ["inexact"] * bool(source.differences),
        "imported": origin,
    }
    folder = folder.with_manifest(keys, source.reserved, folder.files, has_card=False)
    for message in origin_warnings(source):
        reporter.warn(message)
    save_folder(gate(folder, reporter, source=source), Path(output), options["force"], reporter)
    size, specials = len(tokenizer.ids), tokenizer.specials
    return ImportResult(
        Path(output), source.format, size, specials, source.roles, source.differences
    )


def _read_special_tokens(given: Any) -> Mapping[str, int] | Sequence[str]:
    """Check --special-tokens: a dict of ids, a list of tokens, or a file that holds either."""
    place = "special_tokens"
    if isinstance(given, str | os.PathLike):
        place = os.fspath(given)
        lines = read_lines(local_path(place))
        text = "\n".join(lines)
        is_json = place.endswith(".json") or re.match(r'\s*(\{|\[\s*["\]])', text)
        try:
            given = json.loads(text) if is_json else list(filter(None, lines))
        except ValueError as error:
            raise RecipeError(f"{place}: cannot be read: {error}.") from None
    ids = given.values() if isinstance(given, Mapping) else []
    if (
        not isinstance(given, Mapping | list | tuple)
        or not all(isinstance(token, str) and token for token in given)
        or not all(type(id_) is int for id_ in ids)
        or len(set(given)) < len(given)
    ):
        raise RecipeError(
            f'{place}: give each token once, with its id as in {{"<s>": 1000}}, or in a list.'
        )
    return given
