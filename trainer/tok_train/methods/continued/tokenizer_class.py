"""Whether the result of `base` can keep the base's tokenizer class in transformers.

transformers 5 ignores the pipeline in tokenizer.json for a named class, and builds the class's
own. So a class is kept only if it is known to build the base's. This is decided without
transformers, since a recipe must give the same files wherever it runs.
"""

from typing import NamedTuple

from tok_train.formats.exactness import Inexact, byte_level_patterns
from tok_train.planning.config import FAITHFUL_CLASS, tokenizer_config
from tok_train.planning.from_tokenizer import roles_in
from tok_train.recipe.schema import Recipe
from tok_train.runtime.errors import KeyProblem
from tok_train.runtime.json_files import Json
from tok_train.storage.folder import TokenizerFolder
from tok_train.tokenizer.finished import FinishedTokenizer
from tok_train.tokenizer.pipeline import flattened
from tok_train.tokenizer.presets import PATTERNS


class _ByteLevelClass(NamedTuple):
    normalizers: list[str]
    split: str
    # The token that it adds for each role that is not set.
    roles: dict[str, str]
    # The post-processor that it builds, if it does not take the file's.
    post_processor: str | None = None


_END = "<|endoftext|>"
_GPT2_ROLES = {"bos": _END, "eos": _END, "unk": _END}
_ROBERTA_ROLES = {"bos": "<s>", "eos": "</s>", "cls": "<s>", "sep": "</s>"} | {
    role: f"<{role}>" for role in ("unk", "pad", "mask")
}
_ROBERTA = _ByteLevelClass([], "gpt2", _ROBERTA_ROLES, "RobertaProcessing")
_WHISPER = "WhisperTokenizer"
_LLAMA = "LlamaTokenizer"
_BYTE_LEVEL_CLASSES = {
    "GPT2Tokenizer": _ByteLevelClass([], "gpt2", _GPT2_ROLES),
    "GPTNeoXTokenizer": _ByteLevelClass(["NFC"], "gpt2", _GPT2_ROLES | {"pad": "<|padding|>"}),
    "Qwen2Tokenizer": _ByteLevelClass(["NFC"], "qwen2", {"eos": _END, "unk": _END, "pad": _END}),
    "RobertaTokenizer": _ROBERTA,
    "BartTokenizer": _ROBERTA,
    _WHISPER: _ByteLevelClass([], "gpt2", _GPT2_ROLES, "TemplateProcessing"),
}
_SETTINGS = ("tokenizer_class", "processor_class")
_LLAMA_SETTINGS = (*_SETTINGS, "legacy", "add_bos_token", "add_eos_token")
_OTHER_SETTINGS = (*_SETTINGS, "add_prefix_space", "trim_offsets", "language", "task")
_FRAMING_KEYS = ("add_bos", "add_eos", "post_processor", "roles")


class ClassChoice(NamedTuple):
    # Keys for tokenizer_config.json.
    config: Json
    warning: str | None = None


def choose_class(folder: TokenizerFolder, base: FinishedTokenizer, recipe: Recipe) -> ClassChoice:
    """The base's class with its settings, or else a warning that says why it is dropped."""
    name = str(folder.config.get("tokenizer_class") or FAITHFUL_CLASS)
    is_chosen = "tokenizer_class" in recipe.output.tokenizer_config
    if is_chosen or name in (FAITHFUL_CLASS, "TokenizersBackend"):
        return ClassChoice({})
    kind = name.removesuffix("Fast")
    size = recipe.vocab_size + -recipe.vocab_size % recipe.vocab_multiple
    if kind == _WHISPER and size > len(base.ids):
        return ClassChoice(
            {},
            f"{name} and Whisper's models read every id after <|notimestamps|> as a timestamp, so "
            f"they cannot use new ids, and the class becomes {FAITHFUL_CLASS}. To keep both, set "
            f"`vocab_size: {len(base.ids)}` and make room with `base.replace`.",
        )
    keys = _LLAMA_SETTINGS if kind == _LLAMA else _OTHER_SETTINGS
    config = {key: folder.config[key] for key in keys if folder.config.get(key) is not None}
    if changed := [key for key in _FRAMING_KEYS if key in recipe.model_fields_set]:
        reason = f"it may not follow `{changed[0]}`"
    elif kind != _LLAMA and kind not in _BYTE_LEVEL_CLASSES:
        reason = "it is not known to follow tokenizer.json"
    elif not _is_exact(kind, base, roles_in(folder), config):
        reason = "it would build another pipeline than that of tokenizer.json"
    else:
        return ClassChoice(config)
    return ClassChoice(
        {},
        f"the base's tokenizer_class {name} becomes {FAITHFUL_CLASS}, since {reason}. "
        "To choose the class yourself, set `output.tokenizer_config.tokenizer_class`.",
    )


def _is_exact(kind: str, base: FinishedTokenizer, roles: dict[str, str], config: Json) -> bool:
    if base.ignore_merges or base.has_affixes:
        return False
    try:
        tokenizer_config(
            base.document, roles, (), config
        )  # This knows the rules for Llama's class.
        patterns = None if kind == _LLAMA else byte_level_patterns(base)
    except (KeyProblem, Inexact):
        return False
    if kind == _LLAMA:
        return True
    built = _BYTE_LEVEL_CLASSES[kind]
    processors = [step["type"] for step in flattened(base.document["post_processor"])]
    return (
        [step["type"] for step in base.normalizers] == built.normalizers
        and patterns == PATTERNS[built.split]
        and all(role in roles or token in base.specials for role, token in built.roles.items())
        and (
            processors == [built.post_processor]
            if built.post_processor
            else base.framing == ([], [])
        )
    )
