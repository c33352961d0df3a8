"""Groups of file names that depend on which formats there are."""

from tok_train.formats.registry import FORMATS, readers
from tok_train.tokenizer.file_names import (
    ID_MAP,
    MANIFEST,
    MODEL_CONFIGS,
    NEW_TOKENS,
    STANDARD,
    TOKENIZER,
)


def main_files() -> list[str]:
    """The usual name of each format's main file, in order of preference."""
    return [TOKENIZER, *(reader.files[0] for reader in readers().values())]


def loaded_files() -> list[str]:
    """The files that some loader reads as a part of the tokenizer."""
    return [*STANDARD, *(name for reader in readers().values() for name in reader.files)]


def maintained_files() -> list[str]:
    """The files that edits keep up to date."""
    exported = (name for one in FORMATS.values() for name in one.files)
    return [*STANDARD, *exported, MANIFEST, NEW_TOKENS]


def files_with_ids() -> list[str]:
    """Patterns for the files of a tokenizer or a model that are wrong once ids have moved."""
    weights = ("model*.safetensors", "pytorch_model*.bin", "*.index.json")
    return [*loaded_files(), MANIFEST, NEW_TOKENS, ID_MAP, *MODEL_CONFIGS, *weights]
