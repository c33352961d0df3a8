"""The names of the files in a tokenizer's folder. Each format adds its own."""

from tok_train.formats.registry import FORMATS, readers

TOKENIZER = "tokenizer.json"
CONFIG = "tokenizer_config.json"
ADDED_TOKENS = "added_tokens.json"
SPECIALS_MAP = "special_tokens_map.json"
TEMPLATE = "chat_template.jinja"
TEMPLATE_JSON = "chat_template.json"
MORE_TEMPLATES = "additional_chat_templates/*.jinja"
MANIFEST = "manifest.json"
MODEL_CARD = "README.md"
# Written by `base`, `prune` and `export`.
NEW_TOKENS = "new_tokens.json"
ID_MAP = "old_to_new_ids.json"
EXPORT_RECORD = "export_record.json"

# The JSON files that may hold roles, lists of tokens and chat templates.
SETTINGS = (CONFIG, SPECIALS_MAP, TEMPLATE_JSON)
# These describe a model's weights, so only `embed` changes them.
MODEL_CONFIG = "config.json"
MODEL_CONFIGS = (MODEL_CONFIG, "generation_config.json")
# Tokenizers that are usually not BPE. They are opened so that the error can say what they are.
OTHER_TOKENIZERS = ("spiece.model", "sentencepiece.bpe.model", "vocab.txt")
# Patterns for files that a tokenizer's class may load, and for licences, which every copy keeps.
CLASS_FILES = ("tokenization*.py", "normalizer.json")
LICENCES = ("LICENSE*", "NOTICE*")

_STANDARD = (TOKENIZER, ADDED_TOKENS, TEMPLATE, *SETTINGS)


def main_files() -> list[str]:
    """The usual name of each format's main file, in order of preference."""
    return [TOKENIZER, *(reader.files[0] for reader in readers().values())]


def loaded_files() -> list[str]:
    """The files that some loader reads as a part of the tokenizer."""
    return [*_STANDARD, *(name for reader in readers().values() for name in reader.files)]


def maintained_files() -> list[str]:
    """The files that edits keep up to date."""
    exported = (name for one in FORMATS.values() for name in one.files)
    return [*_STANDARD, *exported, MANIFEST, NEW_TOKENS]


def files_with_ids() -> list[str]:
    """Patterns for the files of a tokenizer or a model that are wrong once ids have moved."""
    weights = ("model*.safetensors", "pytorch_model*.bin", "*.index.json")
    return [*loaded_files(), MANIFEST, NEW_TOKENS, ID_MAP, *MODEL_CONFIGS, *weights]
