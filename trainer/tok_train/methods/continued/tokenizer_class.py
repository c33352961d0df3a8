"""The tokenizer_config.json that the result of `base` inherits, and whether it keeps the class."""

from tok_train.recipe.schema import Recipe
from tok_train.runtime.json_files import Json
from tok_train.storage.folder import TokenizerFolder
from tok_train.tokenizer.config import GENERIC_CLASS, GENERIC_CLASSES, carried_config
from tok_train.tokenizer.transformers_classes import LLAMA, WHISPER, class_named

_FRAMING_KEYS = ("add_bos", "add_eos", "post_processor", "roles")


def inherited_config(base: TokenizerFolder, recipe: Recipe) -> tuple[Json, str | None]:
    """The keys to inherit; and if the base's class is dropped, a warning that says why."""
    config, name = carried_config(base.config, base.tokenizer.added), base.class_name
    if name in (None, *GENERIC_CLASSES) or "tokenizer_class" in recipe.output.tokenizer_config:
        return config, None
    known = class_named(name)
    old_size = len(base.tokenizer.ids)
    if (
        known is WHISPER
        and recipe.vocab_size + -recipe.vocab_size % recipe.vocab_multiple > old_size
    ):
        return config, (
            f"{name} and Whisper's models read every id after <|notimestamps|> as a timestamp, so "
            f"they cannot use new ids, and the class becomes {GENERIC_CLASS}. To keep both, set "
            f"`vocab_size: {old_size}` and make room with `base.replace`."
        )
    if changed := [key for key in _FRAMING_KEYS if key in recipe.model_fields_set]:
        reason = f"that class may not follow `{changed[0]}`"
    elif not known or not (known.split or known is LLAMA):
        reason = "that class is not known to follow tokenizer.json"
    elif keys := base.exact_class_keys():
        return config | keys, None
    else:
        reason = "that class would build another pipeline than that of tokenizer.json"
    return config, (
        f"the base's tokenizer_class {name} becomes {GENERIC_CLASS}, since {reason}. "
        "To choose the class yourself, set `output.tokenizer_config.tokenizer_class`."
    )
