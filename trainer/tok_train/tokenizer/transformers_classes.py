"""What transformers' named tokenizer classes do with a tokenizer's files.

For a named class, transformers 5 ignores the pipeline in tokenizer.json and builds its own. This
table stands in for transformers, so that we write the same files whether or not it is installed.
"""

import json
from dataclasses import dataclass, field

from tokenizers.processors import TemplateProcessing

from tok_train.runtime.json_files import Json
from tok_train.tokenizer.affixes import Affixes
from tok_train.tokenizer.finished import FinishedTokenizer
from tok_train.tokenizer.normal_form import splits_with
from tok_train.tokenizer.pipeline import (
    FROM_BYTES,
    TO_BYTES,
    joined,
    replace_step,
    split_step,
)


@dataclass(frozen=True)
class TokenizerClass:
    name: str
    # For a byte-level class: the preset that it splits with, and its normalizers.
    split: str | None = None
    normalizers: tuple[str, ...] = ()
    # The token that it uses for each role that the config does not mention.
    roles: dict[str, str] = field(default_factory=dict)
    # The type of post-processor that it builds, if it does not take the file's.
    post_processor: str | None = None
    # Whether it puts BOS before each text, unless the config has `add_bos_token: false`.
    adds_bos: bool = False
    # The keys of the config that change its pipeline.
    settings: tuple[str, ...] = ("add_prefix_space",)


_END = "<|endoftext|>"
_GPT2_ROLES = {"bos": _END, "eos": _END, "unk": _END}
_ROBERTA_ROLES = {"bos": "<s>", "cls": "<s>", "eos": "</s>", "sep": "</s>"} | {
    role: f"<{role}>" for role in ("unk", "pad", "mask")
}
LLAMA = TokenizerClass(
    "LlamaTokenizer", adds_bos=True, settings=("legacy", "add_bos_token", "add_eos_token")
)
WHISPER = TokenizerClass("WhisperTokenizer", "gpt2", (), _GPT2_ROLES, "TemplateProcessing")
CLIP = TokenizerClass(
    "CLIPTokenizer",
    roles=_GPT2_ROLES | {"bos": "<|startoftext|>", "pad": _END},
    post_processor="RobertaProcessing",
)
CLIP_SUFFIX = "</w>"
_CLIP_WORDS = split_step(
    r"<\|startoftext\|>|<\|endoftext\|>|'s|'t|'re|'ve|'m|'ll|'d|[\p{L}]+|[\p{N}]|[^\s\p{L}\p{N}]+"
) | {"behavior": "Removed", "invert": True}
CLIP_STEPS = {
    "normalizer": joined(
        "normalizer", [{"type": "NFC"}, replace_step(r"\s+", " ", "Regex"), {"type": "Lowercase"}]
    ),
    "pre_tokenizer": joined("pre_tokenizer", [_CLIP_WORDS, TO_BYTES | {"use_regex": True}]),
    "decoder": joined("decoder", [FROM_BYTES, *Affixes(suffix=CLIP_SUFFIX).suffix_to_spaces()]),
}
CLASSES = (
    CLIP,
    TokenizerClass("GPT2Tokenizer", "gpt2", (), _GPT2_ROLES),
    TokenizerClass("CodeGenTokenizer", "gpt2", (), _GPT2_ROLES),
    TokenizerClass("GPTNeoXTokenizer", "gpt2", ("NFC",), _GPT2_ROLES | {"pad": "<|padding|>"}),
    TokenizerClass("Qwen2Tokenizer", "qwen2", ("NFC",), {"eos": _END, "unk": _END, "pad": _END}),
    *(
        TokenizerClass(f"{model}Tokenizer", "gpt2", (), _ROBERTA_ROLES, "RobertaProcessing")
        for model in ("Roberta", "Bart", "Longformer", "LED")
    ),
    WHISPER,
    LLAMA,
    TokenizerClass("CodeLlamaTokenizer", adds_bos=True),
    TokenizerClass("GemmaTokenizer", adds_bos=True),
)


def class_named(name: object) -> TokenizerClass | None:
    return next((one for one in CLASSES if name in (one.name, f"{one.name}Fast")), None)


def class_name(config: Json, model_config: Json) -> str | None:
    """The class that AutoTokenizer picks, from tokenizer_config.json or else from config.json.

    >>> class_name({}, {"model_type": "gpt_neox"}), class_name({}, {"model_type": "other"})
    ('GPTNeoXTokenizer', None)
    """
    if name := config.get("tokenizer_class") or model_config.get("tokenizer_class"):
        return str(name)
    by_type = str(model_config.get("model_type")).replace("_", "") + "tokenizer"
    return next((one.name for one in CLASSES if one.name.lower() == by_type), None)


def outer_tokens(tokenizer: FinishedTokenizer) -> dict[str, str]:
    """The tokens that the post-processor puts first and last, if any, under "bos" and "eos"."""
    tokens = {}
    for step in tokenizer.post_processors:
        for role, other, end in (("bos", "cls", 0), ("eos", "sep", -1)):
            if other in step:
                tokens[role] = step[other][0]
            elif piece := (step.get("single") or [{}])[end].get("SpecialToken"):
                tokens[role] = (step["special_tokens"][piece["id"]]["tokens"] or [""])[end]
    return tokens


def class_post_processor(
    known: TokenizerClass | None, config: Json, roles: dict[str, str], ids: dict[str, int]
) -> Json | None:
    """The post-processor that a class builds for itself, if the tokens for it exist."""
    if known and known.post_processor == "RobertaProcessing":
        first, last = map(roles.get, ("bos", "eos") if known is CLIP else ("cls", "sep"))
        if first and last:
            ends = {"sep": [last, ids[last]], "cls": [first, ids[first]]}
            offsets = {"trim_offsets": known is not CLIP, "add_prefix_space": False}
            return {"type": "RobertaProcessing"} | ends | offsets
    if known is WHISPER:
        timing = None if config.get("predict_timestamps") else "notimestamps"
        names = ("startoftranscript", config.get("language"), config.get("task"), timing)
        prompt, end = [f"<|{name}|>" for name in names if name], roles.get("eos", "")
        if ids.keys() >= {*prompt, end}:
            step = TemplateProcessing(
                single=[*prompt, "$A", end],
                pair=[*prompt, "$A", "$B:1", f"{end}:1"],
                special_tokens=[(token, ids[token]) for token in (*prompt, end)],
            )
            return dict(json.loads(step.__getstate__()))
    return None


def prepend_scheme(known: TokenizerClass | None, config: Json) -> str | None:
    """The scheme of the Metaspace step that a config asks for, beside a SentencePiece model.

    Without `legacy`, transformers 4 follows SentencePiece and 5 does not, so that gives None.
    """
    if known is LLAMA and config.get("add_prefix_space") is False:
        return "never"
    if config.get("legacy") is False:
        return "first"
    return "always" if known is LLAMA and config.get("legacy") else None


def metaspace_step(scheme: str) -> Json:
    return {"type": "Metaspace", "replacement": "▁", "prepend_scheme": scheme, "split": False}


def framing_flags(tokenizer: FinishedTokenizer) -> dict[str, bool]:
    """The config's `add_bos_token` and `add_eos_token` that agree with the post-processor."""
    return {f"add_{role}_token": role in outer_tokens(tokenizer) for role in ("bos", "eos")}


def unmet_llama_needs(tokenizer: FinishedTokenizer, config: Json) -> list[str]:
    """What must change for LlamaTokenizer to give the ids of `tokenizer`, in a recipe's words."""
    scheme = "always" if config.get("legacy") else "first"
    adds = framing_flags(tokenizer)
    needs = {
        "no normalizer": not tokenizer.normalizers,
        "`legacy` set to true or false": isinstance(config.get("legacy"), bool),
        f"`pre_tokenizer: {{type: Metaspace, prepend_scheme: {scheme}, split: false}}`": (
            tokenizer.pre_tokenizers == [metaspace_step(scheme)]
        ),
        "`model.byte_fallback: true`": tokenizer.byte_fallback,
        "the roles unk, bos and eos": all(
            config.get(f"{role}_token") for role in ("unk", "bos", "eos")
        ),
        "`add_bos: true`, or `add_bos_token: false` here": (
            config.get("add_bos_token", True) == adds["add_bos_token"]
        ),
        "`add_eos_token: true` here": config.get("add_eos_token", False) == adds["add_eos_token"],
        "no `add_prefix_space` here": "add_prefix_space" not in config,
    }
    return [need for need, is_met in needs.items() if not is_met]


def decoder_without_class(tokenizer: FinishedTokenizer) -> Json | None:
    """The tokenizer's decoder, with any step that it leaves to its class.

    CLIP's class, and not its decoder, turns the suffix `</w>` into a space.
    """
    decoder: Json | None = tokenizer.steps["decoder"]
    if not tokenizer.suffix or not decoder or decoder["type"] != "ByteLevel":
        return decoder
    return joined("decoder", [decoder, *tokenizer.affixes.suffix_to_spaces()])


def class_is_exact(known: TokenizerClass, tokenizer: FinishedTokenizer, config: Json) -> bool:
    """Whether the pipeline that this class of transformers builds is that of tokenizer.json."""
    if tokenizer.ignore_merges or tokenizer.has_affixes:
        return False
    if known is LLAMA:
        return not unmet_llama_needs(tokenizer, config)
    processors = [step["type"] for step in tokenizer.post_processors]
    defaults = [token for role, token in known.roles.items() if not config.get(f"{role}_token")]
    return (
        bool(known.split and splits_with(tokenizer.pre_tokenizers, known.split))
        and not config.get("add_prefix_space")
        and tuple(step["type"] for step in tokenizer.normalizers) == known.normalizers
        and all(token in tokenizer.specials for token in defaults)
        and (
            processors == [known.post_processor]
            if known.post_processor
            else tokenizer.framing == ([], [])
        )
    )
