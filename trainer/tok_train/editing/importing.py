"""`tok-train import`: a tokenizer in any format that we read, as the standard folder."""

import json
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tok_train.runtime.errors import RecipeError
from tok_train.runtime.json_files import Json
from tok_train.runtime.reporting import Reporter
from tok_train.runtime.results import CommandResult
from tok_train.runtime.text_files import read_lines
from tok_train.tokenizer.config import rewritten_config
from tok_train.tokenizer.folder import TokenizerFolder
from tok_train.tokenizer.transformers_classes import decoder_without_class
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


def read_special_tokens(given: Any) -> Mapping[str, int] | Sequence[str]:
    """Check --special-tokens: a dict of ids, a list of tokens, or a file that holds either."""
    place = "special_tokens"
    if isinstance(given, str | os.PathLike):
        place = os.fspath(given)
        lines = read_lines(Path(place).expanduser())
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


def imported(source: TokenizerFolder, reporter: Reporter) -> TokenizerFolder:
    """The four standard files of a tokenizer that was read from any format."""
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
    return gate(folder, reporter, source=source)
