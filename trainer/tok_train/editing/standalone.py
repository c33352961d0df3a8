"""A tokenizer apart from the model that it came with. `prune` and `embed` both part the two."""

from collections.abc import Iterable
from fnmatch import fnmatchcase
from pathlib import Path

from tok_train.planning.config import FAITHFUL_CLASS
from tok_train.planning.from_tokenizer import roles_in
from tok_train.runtime.errors import RecipeError
from tok_train.runtime.json_files import json_bytes
from tok_train.storage.folder import CONFIG, KNOWN_FILES, MODEL_CONFIGS, TOKENIZER, TokenizerFolder

ID_MAP = "old_to_new_ids.json"
LICENCES = ("LICENSE*", "NOTICE*")
# What the class of a tokenizer may load beside the known files.
_COMPANIONS = ("tokenization*.py", "normalizer.json")

_BOUND_TO_IDS = (
    *KNOWN_FILES,
    *MODEL_CONFIGS,
    ID_MAP,
    "tekken.json",
    "model*.safetensors",
    "pytorch_model*.bin",
    "*.index.json",
)


def is_bound_to_ids(name: str) -> bool:
    """Whether a loader would take a file of this name for a part of the tokenizer or the model."""
    return any(fnmatchcase(name, pattern) for pattern in _BOUND_TO_IDS)


def refuse_overlap(output: Path, inputs: Iterable[Path]) -> None:
    if output.expanduser().resolve() in map(Path.resolve, inputs):
        raise RecipeError(f"{output} is the input, which is never changed. Use another -o.")


def files_matching(folder: Path, patterns: Iterable[str]) -> dict[str, bytes]:
    found = (file for pattern in patterns for file in folder.glob(pattern) if file.is_file())
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in found}


def left_out(folder: Path, written: Iterable[str]) -> list[str]:
    """The files and folders in `folder` that have no counterpart in what was written."""
    names = {path.name for path in folder.iterdir() if not path.name.startswith(".")}
    return sorted(names - {name.partition("/")[0] for name in written})


def standalone_files(folder: TokenizerFolder) -> dict[str, bytes]:
    """The tokenizer's own files, with a config that loads it whatever config.json lies beside."""
    listed = [name for name in folder.manifest.files if "/" not in name] if folder.manifest else []
    names = filter(folder.has, (*KNOWN_FILES, *listed, *folder.template_files))
    files = {name: (folder.path / name).read_bytes() for name in names}
    files |= files_matching(folder.path, _COMPANIONS if folder.has(CONFIG) else ())
    files[TOKENIZER] = folder.file.read_bytes()
    config = folder.json(CONFIG)
    if not config.get("tokenizer_class"):
        # Its class and its roles followed from the type of its model.
        roles = {f"{role}_token": token for role, token in roles_in(folder).items()}
        inputs = {"model_input_names": ["input_ids", "attention_mask"]}
        files[CONFIG] = json_bytes(inputs | roles | config | {"tokenizer_class": FAITHFUL_CLASS})
    return files
