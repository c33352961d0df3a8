"""Fetches a tokenizer's files from the Hugging Face Hub."""

from pathlib import Path

from tok_train.runtime.errors import TokTrainError

_HUB_FILES = (
    "tokenizer_config.json",
    "added_tokens.json",
    "special_tokens_map.json",
    "chat_template.jinja",
    "config.json",
    "generation_config.json",
    "vocab.json",
    "merges.txt",
)


def download_tokenizer(model_id: str) -> Path:
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import EntryNotFoundError

    try:
        path = Path(hf_hub_download(model_id, "tokenizer.json"))
        for name in _HUB_FILES:
            try:
                hf_hub_download(model_id, name)
            except EntryNotFoundError:
                continue
    except Exception as error:
        reason = str(error).strip().partition("\n")[0] or type(error).__name__
        raise TokTrainError(
            f"{model_id} is no file or folder here, and fetching its tokenizer.json from "
            f"Hugging Face failed: {reason}\nCheck the name, or download it and give the folder."
        ) from None
    return path
