"""Finds a tokenizer's files on the Hugging Face Hub."""

from collections.abc import Sequence
from pathlib import Path

from tok_train.runtime.errors import TokTrainError

_TOKENIZER_FILES = (
    "tokenizer.json",
    "tokenizer_config.json",
    "added_tokens.json",
    "special_tokens_map.json",
    "chat_template.jinja",
    "chat_template.json",
    "additional_chat_templates/*.jinja",
    "config.json",
    "generation_config.json",
    "vocab.json",
    "merges.txt",
    "tokenizer.model",
    "manifest.json",
)


def download_tokenizer(
    model_id: str, main_files: Sequence[str] = ("tokenizer.json",), extra_files: Sequence[str] = ()
) -> Path:
    """Fetch a model's tokenizer files, and those that its manifest.json lists.

    Args:
        model_id: The model's name on the Hub.
        main_files: The model must have one of these. The path of the first that it has is
            returned, and the other files lie beside it.
        extra_files: Further names or patterns to fetch, such as `*.safetensors`.

    Raises OutageError if the Hub fails and the cache holds no complete download.
    """
    from tok_train.storage.hub_download import HubDownload  # huggingface_hub is slow to import.

    patterns = [*main_files, *_TOKENIZER_FILES, *extra_files]
    folder = HubDownload(model_id, patterns).folder(main_files)
    for name in main_files:
        if folder and (folder / name).is_file():
            return folder / name
    raise TokTrainError(
        f"{model_id} is not a file or folder here, and Hugging Face has no "
        f"{' or '.join(main_files)} under that name. Check the name, or download it and give the "
        "folder."
    )
