"""Writes a model folder whose weights, configs and tokenizer belong together."""

import math
import os
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Unpack

from tok_train.api.arguments import open_folder
from tok_train.api.command import command
from tok_train.api.options import PathLike, TokenizerLike, WritingOptions
from tok_train.editing.apply import apply_edit
from tok_train.editing.embedding.configs import ConfigChange
from tok_train.editing.embedding.matching import Matching, match_tokens
from tok_train.editing.embedding.tensors import ROW_VECTOR, token_tensors
from tok_train.editing.embedding.weights import (
    FLOAT_SIZES,
    INDEX,
    WEIGHTS,
    Array,
    Tensor,
    Weights,
    resized,
)
from tok_train.editing.rename import renaming
from tok_train.formats.registry import formats_in, render_format
from tok_train.formats.sentencepiece_format import absence_warning
from tok_train.recipe.section import Count
from tok_train.runtime.atomic import sync
from tok_train.runtime.errors import RecipeError, TokTrainError
from tok_train.runtime.json_files import Json, json_bytes, read_json
from tok_train.runtime.reporting import Reporter
from tok_train.runtime.results import CommandResult
from tok_train.runtime.text import quoted, some_of
from tok_train.storage.file_groups import files_with_ids, maintained_files
from tok_train.storage.output_folder import claim_folder, left_out
from tok_train.storage.reading import download_tokenizer, files_matching
from tok_train.tokenizer.chat import templates_in
from tok_train.tokenizer.chat_checks import template_texts
from tok_train.tokenizer.file_names import (
    CLASS_FILES,
    CONFIG,
    GENERATION_CONFIG,
    LICENCES,
    MODEL_CONFIG,
    MODEL_CONFIGS,
    MORE_TEMPLATES,
    TEMPLATE,
    TOKENIZER,
)
from tok_train.tokenizer.finished import FinishedTokenizer
from tok_train.tokenizer.folder import TokenizerFolder
from tok_train.transport import local_path
from tok_train.verification.gate import gate, require_sound_ids

_PROCESSORS = "*processor_config.json"
# The model's other files that are copied: they hold no ids, and it may need them to load.
_CARRIED = (
    "*.py",
    _PROCESSORS,
    "normalizer.json",
    "modules.json",
    "sentence_bert_config.json",
    "config_sentence_transformers.json",
    "[0-9]_Pooling/*",
    "[0-9]_Dense/*",
    *LICENCES,
)
_LARGEST_MULTIPLE = 128
# Names of slots whose rows were never trained: <unused7>, <|dummy_3|>, <|extra_0|>.
_UNUSED = re.compile(r"(reserved|unused|place.?holder|dummy_|\|extra_)\D*\d", re.IGNORECASE)


@dataclass
class EmbedResult(CommandResult):
    output: Path
    # The tokenizer's ids, and the rows of the embeddings, which may be padded beyond them.
    vocab_size: int
    rows: int
    # How many tokens kept their row, got the mean of their parts, or got the mean of all rows.
    kept: int
    from_parts: int
    from_mean: int
    # The names of the tensors that were resized.
    tensors: list[str]
    # The files and folders of the model that the output does not have.
    left_out: list[str]

    def summary(self) -> str:
        advice = ": fine-tune it to train the new rows" if self.kept < self.vocab_size else ""
        lines = [
            f"{self.kept:,} tokens keep their rows, {self.from_parts:,} get the mean of their "
            f"parts, and {self.from_mean:,} get the mean of all rows",
            f"resized to {self.rows:,} rows: {', '.join(self.tensors)}",
            *[f"left out: {', '.join(self.left_out)}"] * bool(self.left_out),
        ]
        return "\n".join([*lines, f"wrote {self.output}{advice}"])


@command
def embed(
    reporter: Reporter,
    tokenizer: TokenizerLike,
    output: PathLike,
    *,
    model: str | PathLike,
    to_multiple: Count | None = None,
    **options: Unpack[WritingOptions],
) -> EmbedResult:
    """Write a copy of a model that uses another tokenizer. It needs no PyTorch.

    A token that the model has keeps its rows. A new one gets the mean of the rows of its parts,
    or of all rows if it has no parts. The sizes and token ids in the model's configs follow.

    Args:
        tokenizer: A path, a model id, a `Result`, or a tokenizer of transformers or `tokenizers`.
        output: The folder to write.
        model: A folder or a model id, with safetensors weights and the model's own tokenizer.
        to_multiple: Pad the rows to a multiple of this. By default, as the model pads its own.
    """
    new, model, output = open_folder(tokenizer, reporter), os.fspath(model), Path(output)
    require_sound_ids(new)
    path = _model_folder(model)
    old, weights = open_folder(path, reporter), Weights(path, model)
    configs = {name: read_json(path / name) for name in MODEL_CONFIGS if (path / name).is_file()}
    before, after = old.tokenizer, new.tokenizer
    least_rows = max(map(before.ids.__getitem__, before.ordinary), default=0) + 1
    tensors, old_rows = token_tensors(model, weights.tensors, configs[MODEL_CONFIG], least_rows)
    old_ids = min(before.id_limit, old_rows)
    rows = _padded(after.id_limit, old_ids, old_rows, to_multiple)

    old_roles, new_roles = old.roles, new.roles
    _refuse_reused_names(old, new)
    successors = _successors(old_roles, new_roles, after)
    matching = match_tokens(before, after, old_rows, successors, new.reserved)
    _warn_of_lost_tokens(old, matching, reporter)
    change = ConfigChange(
        before,
        after,
        old_rows,
        rows,
        matching.new_ids,
        {role: before.ids[token] for role, token in old_roles.items()},
        {role: after.ids[token] for role, token in new_roles.items()},
        reporter,
    )
    change.write_out_defaults(configs[MODEL_CONFIG])
    files = files_matching(path, _CARRIED)
    for file in sorted(path.glob(_PROCESSORS)):
        keys = read_json(file)
        if (moved := change.with_moved_ids(keys, f"{file.name}: ")) != keys:
            files[file.name] = json_bytes(moved)
    files |= {name: json_bytes(change.applied(one, f"{name}: ")) for name, one in configs.items()}
    if weights.index:
        files[INDEX] = json_bytes(_resized_index(weights.index, tensors, old_rows, rows))
    folder = _standalone(_with_templates_of(old, new, reporter), reporter)
    folder = folder.with_files({name: files[name] for name in files if not folder.has(name)})
    folder = gate(folder.with_stop_tokens(), reporter, new.recipe_allows, new)

    def new_rows(array: Array) -> Array:
        if len(array) == 1:  # A row vector.
            return new_rows(array[0])[None]
        return resized(array, matching, old_ids, rows)

    def write_weights(staging: Path) -> None:
        with reporter.progress("writing", len(weights.files), " files") as advance:
            for file_name in weights.files:
                weights.write_file(file_name, staging, tensors, new_rows)
                sync(staging / file_name)
                advance(1)

    size = sum((path / file_name).stat().st_size for file_name in weights.files)
    room = size * min(rows, old_rows) // old_rows
    with claim_folder(output, options["force"], room, reporter, [path, new.directory]) as target:
        target.save(folder, write_weights, stale=files_with_ids())
    return EmbedResult(
        output,
        after.id_limit,
        rows,
        len(matching.kept),
        len(matching.parts),
        after.id_limit - len(matching.kept) - len(matching.parts),
        sorted(tensor.name for tensor in tensors),
        left_out(path, [*folder.files, *weights.files]),
    )


def _model_folder(model: str) -> Path:
    path = local_path(model)
    if not model or path.is_file():
        raise RecipeError(f"--model {model!r} is not a folder. Name the model's folder.")
    if path.is_dir():
        if (path / "adapter_config.json").is_file() and not (path / MODEL_CONFIG).is_file():
            raise TokTrainError(
                f"{model} is an adapter, such as LoRA, and not a whole model. Merge it into its "
                "base model with peft's merge_and_unload, and save that with its tokenizer."
            )
        if not (path / MODEL_CONFIG).is_file():
            raise TokTrainError(f"{model} has no config.json. Name a model's folder.")
        return path
    if path.is_absolute() or model.startswith(".") or ("/" in model and path.parent.is_dir()):
        raise RecipeError(f"{model}: no such folder.")
    extra_files = [WEIGHTS, INDEX, "model*.safetensors", *_CARRIED]
    return download_tokenizer(model, [MODEL_CONFIG], extra_files).parent


def _with_templates_of(
    old: TokenizerFolder, new: TokenizerFolder, reporter: Reporter
) -> TokenizerFolder:
    """The model was tuned with its own chat templates, so they stay if `new` has their tokens."""
    templates, tokens = templates_in(old.config), new.tokenizer.added
    if "default" not in templates or templates.items() <= templates_in(new.config).items():
        return new
    text = "\n".join(template_texts(old.config))
    if lost := [token for token in old.tokenizer.added if token in text and token not in tokens]:
        reporter.warn(f"the model's chat template is left out, since it writes {some_of(lost)}.")
        return new
    reporter.note("the model keeps its own chat template. `tok-train rename` can replace it.")
    default = {"text": templates.pop("default")}
    folder = apply_edit(renaming(new, reporter, {}, {}, (), (), default, None), reporter)
    files = {MORE_TEMPLATES.replace("*", name): one.encode() for name, one in templates.items()}
    return folder.with_files(files and files | {TEMPLATE: default["text"].encode()})


def _standalone(new: TokenizerFolder, reporter: Reporter) -> TokenizerFolder:
    """The tokenizer's own files, which load the same with any config.json.

    They gain any format without which a program gives wrong ids.
    """
    own = [*maintained_files(), *new.unchanged, *new.template_files, *CLASS_FILES]
    files = new.matching(set(own) - {GENERATION_CONFIG})
    # transformers cannot read the layout of `tokenizers` 1.0. Any other file keeps its hash.
    if TOKENIZER in files and files[TOKENIZER].strip() != new.tokenizer.content.strip():
        files[TOKENIZER] = new.tokenizer.content
    if (standalone := new.standalone_config()) != new.json(CONFIG):
        files[CONFIG] = json_bytes(standalone)
    folder = replace(new, files=files)
    # The model has its own generation config.
    if new.manifest and GENERATION_CONFIG in (listed := new.manifest.files):
        folder = folder.with_manifest_keys(files={n: listed[n] for n in listed if n in files})
    if "sentencepiece" not in formats_in(files) and (warning := absence_warning(new)):
        try:
            return folder.with_listed(render_format("sentencepiece", new))
        except TokTrainError:
            reporter.warn(warning)
    return folder


def _padded(ids: int, old_ids: int, old_rows: int, multiple: int | None) -> int:
    """How many rows the new embeddings get.

    >>> _padded(1010, 1000, 1024, None), _padded(1030, 1000, 1024, None)
    (1024, 1152)
    >>> _padded(1030, 1024, 1024, None), _padded(1030, 1024, 1024, 64)
    (1030, 1088)
    """
    if multiple is None:
        if old_ids <= ids <= old_rows:
            return old_rows
        multiple = math.gcd(old_rows, _LARGEST_MULTIPLE) if old_rows > old_ids else 1
    return ids + -ids % multiple


def _refuse_reused_names(old: TokenizerFolder, new: TokenizerFolder) -> None:
    """Rows follow their tokens' names, which is wrong for a token whose name another has taken."""
    before, after = old.tokenizer.ids, new.tokenizer.ids
    for role, was in old.roles.items():
        now = new.roles.get(role, was)
        if now not in before and after[now] == before[was] and was in after:
            raise TokTrainError(
                f"id {after[now]} was {quoted(was)} and is {quoted(now)}, but id {after[was]} now "
                "has the old name, so nothing tells which should get its row. Give that name to "
                "another token only after `embed`, with `tok-train rename` of the model's folder."
            )


def _successors(
    old_roles: dict[str, str], new_roles: dict[str, str], new: FinishedTokenizer
) -> dict[str, str]:
    """For a new token with a role, the old token that it takes over from.

    Two tokens must not share an embedding: the model would end its text with either, and only one
    stops generation. So only an old token that is gone is taken over, and eos chooses first.
    """
    successors: dict[str, str] = {}
    for role in sorted(old_roles.keys() & new_roles.keys(), key=lambda role: (role != "eos", role)):
        if old_roles[role] not in new.ids and old_roles[role] not in successors.values():
            successors.setdefault(new_roles[role], old_roles[role])
    return successors


def _warn_of_lost_tokens(old: TokenizerFolder, matching: Matching, reporter: Reporter) -> None:
    tokenizer = old.tokenizer
    gone = (token for token, id_ in tokenizer.added_ids.items() if id_ not in matching.new_ids)
    lost = [token for token in gone if token not in old.reserved and not _UNUSED.search(token)]
    for kind, is_special in ("special", True), ("added", False):
        if tokens := [token for token in lost if (token in tokenizer.specials) == is_special]:
            reporter.warn(
                f"the new tokenizer lacks the model's {kind} tokens {some_of(tokens, 20)}, so "
                "their rows are dropped. To keep one, give a new token its name or its role."
            )


def _resized_index(index: Json, tensors: list[Tensor], old_rows: int, rows: int) -> Json:
    gained = [(math.prod(one.shape) // old_rows * (rows - old_rows), one) for one in tensors]
    growth = {
        "total_size": sum(count * FLOAT_SIZES[one.dtype] for count, one in gained),
        "total_parameters": sum(count for count, one in gained if ROW_VECTOR not in one.name),
    }
    metadata = index.get("metadata") or {}
    totals = {key: int(metadata[key]) + more for key, more in growth.items() if key in metadata}
    return index | {"metadata": metadata | totals}
