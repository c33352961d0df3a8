"""tokenizer.gguf, a file for llama.cpp that holds a vocabulary and no weights."""

import json
import re
import shutil
import subprocess
from collections.abc import Iterable
from itertools import product
from mmap import ACCESS_READ, mmap
from pathlib import Path

from tok_train.formats import exactness, scored_tokens
from tok_train.formats.exactness import Loader, Note, OtherAlgorithm, first_difference, import_texts
from tok_train.formats.gguf_file import metadata_file, read_metadata
from tok_train.formats.interface import Format
from tok_train.formats.parts import Hints, Parts, byte_level_steps, numbered, split_steps
from tok_train.runtime.errors import Inexact, RecipeError
from tok_train.runtime.json_files import Json
from tok_train.runtime.scratch import Files, on_disk
from tok_train.runtime.text import quoted, some_of
from tok_train.tokenizer.chat import templates_in
from tok_train.tokenizer.config import roles_of
from tok_train.tokenizer.file_names import GENERATION_CONFIG
from tok_train.tokenizer.finished import FinishedTokenizer, merge_pairs
from tok_train.tokenizer.hard_texts import texts_with_added_tokens
from tok_train.tokenizer.normal_form import byte_level_patterns
from tok_train.tokenizer.pipeline import split_step
from tok_train.tokenizer.presets import PATTERNS

GGUF = "tokenizer.gguf"
PROGRAM = "llama-tokenize"

# llama.cpp has its splits built in and picks one by name. The key is (patterns, ignore_merges):
# `llama-bpe` looks whole words up before merging, and `dbrx` is the same split without that.
_SPLIT_NAMES = {
    (tuple(PATTERNS["gpt2"]), False): "gpt-2",
    (tuple(PATTERNS["llama3"]), False): "dbrx",
    (tuple(PATTERNS["llama3"]), True): "llama-bpe",
    (tuple(PATTERNS["qwen2"]), False): "qwen2",
    (tuple(PATTERNS["qwen35"]), False): "qwen35",
    ((r"\p{N}", *PATTERNS["gpt2"]), False): "smollm",
}
# Other names that llama.cpp has for those splits.
_ALIASES = {
    **dict.fromkeys(("llama3", "llama-v3", "falcon3"), "llama-bpe"),
    **dict.fromkeys(("phi-2", "mpt", "olmo", "jais"), "gpt-2"),
    **dict.fromkeys(("starcoder", "refact", "command-r", "codeshell", "exaone"), "smollm"),
    **dict.fromkeys(("deepseek-r1-qwen", "stablelm2"), "qwen2"),
    "smaug-bpe": "dbrx",
}
# llama.cpp makes a token with one of these names special, whatever type the file gives it.
_SPECIAL_BY_NAME = re.compile(
    r"<(/s|eos|EOT|PAD|REPO|reponame|end_of_(turn|utterance)|turn\||\|tool_response)>|_<EOT>"
    r"|▁?<(PRE|MID|SUF)>|\[(EOS|EOT|PAD)\]|<fim[-_](prefix|middle|suffix|pad)>|<fim-repo>"
    r"|<\|((fim_|code_)?(prefix|middle|suffix)|fim_(pad|repo)|file_sep|repo_name)\|>"
    r"|<\|(end|endoftext|end_of_text|eot|eo[mt]_id|im_end|ifm\|im_end)\|>|\[e~\["
    r"|<\|plamo:(fim_(prefix|middle|suffix)|file_separator)\|>"
    r"|<\|(calls?|channel|constrain|flush|message|return|start)\|>"
    r"|<\uff5c(end▁of▁sentence|fim▁(begin|end|hole))\uff5c>"
)
_OTHER_MODELS = {"t5": "Unigram", "bert": "WordPiece"}
# The presets that llama.cpp only approximates, each with a text on which it differs.
_APPROXIMATED = {"o200k": "TẬP", "deepseek3": "& ~511"}
# For an inexact import: the preset closest to each of these splits of llama.cpp.
_CLOSEST = {"gpt-4o": "o200k", "llama4": "o200k", "deepseek-v3": "deepseek3"}
_ROLE_KEYS = {
    "bos": "bos",
    "eos": "eos",
    "unk": "unknown",
    "pad": "padding",
    "sep": "seperator",  # GGUF spells it this way.
    "mask": "mask",
}
# Beside eos, llama.cpp stops at the ends of a turn and of a message.
_STOP_KEYS = ("eot_token_id", "eom_token_id")
# The types that an entry may have: its own, and for an array also that of its items.
_ENTRY_TYPES = {
    r"general\.name|ggml\.(model|pre)|chat_template(\..*)?": [(str,)],
    r"ggml\.\w+_token_id": [(int,)],
    r"ggml\.add_\w+": [(bool,), (int,)],
    r"ggml\.(tokens|merges)": [(list, str)],
    r"ggml\.(scores|token_type)": [(list, float), (list, int)],
}


class Gguf(Format):
    files = (GGUF,)
    has_whole_pipeline = False
    holds_nul = False
    has_external_loader = True

    def check(self, tokenizer: FinishedTokenizer, config: Json) -> list[str]:
        if tokenizer.byte_level:
            split_name(tokenizer)
            exactness.require_plain_model(tokenizer)
            caveats = exactness.normalizer_caveats(tokenizer.normalizers)
            caveats += exactness.strip_caveats(tokenizer)
            caveats.append(
                Note("llama.cpp may split differently at letters that are new in Unicode 16")
            )
        else:
            # llama.cpp finds added tokens in the raw text; `tokenizers` may normalize it first.
            normalized = [token for token, entry in tokenizer.added.items() if entry["normalized"]]
            caveats = scored_tokens.check_pieces(tokenizer, normalized)
            if not tokenizer.byte_fallback:
                raise Inexact("llama.cpp needs byte tokens. Set model.byte_fallback: true")
            if scored_tokens.spaces_of(tokenizer).prepend == "first":
                raise Inexact(
                    "llama.cpp adds a space after each special token, and `prepend_scheme: first` "
                    "does not. Train with `pre_tokenizer: metaspace`, and gguf in `output.formats`"
                )
        exactness.require_no_overlap(tokenizer, same_start=False)
        if named := _special_by_name(tokenizer.ids.keys() - tokenizer.added.keys()):
            caveats.append(
                f"llama.cpp makes {some_of(named)} special by name, so a text that holds one can "
                "get other ids. Keep each out of the text, or declare it as a special token"
            )
        if "eos" not in _role_ids(tokenizer, config):
            caveats.append(
                "there is no eos token, so llama.cpp takes a fixed id for it, and a model would "
                "stop generating there. Set roles.eos in the recipe, or use `tok-train rename "
                "--role eos=TOKEN`"
            )
        if lost := _further_stops(tokenizer, config)[len(_STOP_KEYS) :]:
            caveats.append(
                f"it holds at most three stop tokens, and a model may not stop at the ids {lost}. "
                f"In {GENERATION_CONFIG}, keep only the three that the model needs"
            )
        if max(map(len, tokenizer.framing)) > 1:  # llama.cpp adds at most one id at each end.
            caveats += exactness.framing_caveats(tokenizer)
        return caveats

    def render(self, tokenizer: FinishedTokenizer, config: Json, title: str) -> dict[str, bytes]:
        entries = {
            "model": "gpt2" if tokenizer.byte_level else "llama",
            "pre": split_name(tokenizer),
            **_vocabulary(tokenizer, config),
            **_roles(tokenizer, config),
        }
        named = {f"tokenizer.ggml.{key}": value for key, value in entries.items()}
        # No title is written: llama.cpp tokenizes differently for some values of general.name.
        return {GGUF: metadata_file({"general.architecture": "llama"} | named | _templates(config))}

    def load(self, files: Files, tokenizer: FinishedTokenizer) -> Loader:
        def encode(text: str) -> list[int]:
            with on_disk({GGUF: files[GGUF]}) as scratch:
                return _llama_cpp(scratch / GGUF)(text)

        fields = _fields(files[GGUF])
        exactness.require_same_ids(numbered(fields.get("ggml.tokens", [])), tokenizer.ids)
        _require_same_split(fields.get("ggml.pre", ""), tokenizer)
        return encode

    def recognizes(self, head: bytes) -> bool:
        return head.startswith(b"GGUF")

    def read(self, path: Path, hints: Hints) -> Parts:
        with path.open("rb") as file, mmap(file.fileno(), 0, access=ACCESS_READ) as data:
            fields = _fields(data)  # No weights are read.
        if not (tokens := fields.get("ggml.tokens")):
            raise Inexact("it holds no tokenizer. If the model has several files, give the first")
        types = fields.get("ggml.token_type") or [scored_tokens.TokenType.NORMAL] * len(tokens)
        texts = []
        if (model := fields["ggml.model"]) == "llama":
            hints.require_no_split()
            scores = fields.get("ggml.scores") or [0.0] * len(tokens)
            adds_space = fields.get("ggml.add_space_prefix", True)
            parts = scored_tokens.read_pieces(tokens, scores, types, adds_space)
            parts.framing["bos"] = True
            texts = scored_tokens.tie_texts(parts, scores)
        elif model == "gpt2":
            parts = _read_byte_level(fields, hints.split)
            scored_tokens.add_typed_tokens(parts, tokens, types)
        elif model in _OTHER_MODELS:
            raise OtherAlgorithm(_OTHER_MODELS[model])
        else:
            raise Inexact(
                f"its tokenizer model is {quoted(model)}, and only gpt2 and llama are read"
            )
        _read_settings(fields, parts)
        for token in _special_by_name(parts.ids.keys() - parts.added.keys()):
            parts.add(token, parts.ids[token])
            parts.warnings.append(
                f"{quoted(token)} becomes special, as llama.cpp makes it by name."
            )
        if re.search("phi-?3", fields.get("general.name", "").lower()):
            _strip_as_phi_3(parts)

        try:
            loader = _llama_cpp(path)
        except RecipeError as missing:
            parts.warnings.append(f"it was not compared with llama.cpp: {missing}")
        else:
            tokenizer = parts.loaded()
            texts += [*import_texts(tokenizer), *texts_with_added_tokens(tokenizer)]
            # One text, because llama-tokenize starts and loads the file again for each.
            parts.differences += first_difference(loader, tokenizer, ["\n".join(texts)])
        return parts


FORMAT = Gguf()


def split_name(tokenizer: FinishedTokenizer) -> str:
    """The value of `tokenizer.ggml.pre`."""
    if not tokenizer.byte_level:
        return "default"
    patterns = byte_level_patterns(tokenizer.pre_tokenizers)
    if name := _SPLIT_NAMES.get((tuple(patterns), tokenizer.ignore_merges)):
        return name
    reason = "has only its built-in splits, and this is not one of them"
    for preset, example in _APPROXIMATED.items():
        if patterns == PATTERNS[preset]:
            reason = f"only approximates the {preset} split: it differs on {example!r}"
    raise Inexact(f"llama.cpp {reason}. Use the pre_tokenizer qwen35, qwen2, llama3 or gpt2")


def _special_by_name(tokens: Iterable[str]) -> list[str]:
    return sorted(filter(_SPECIAL_BY_NAME.fullmatch, tokens))


def _vocabulary(tokenizer: FinishedTokenizer, config: Json) -> Json:
    if tokenizer.byte_level:
        if not tokenizer.merges:
            raise Inexact("llama.cpp needs at least one merge")
        entries: Json = {"merges": list(map(" ".join, tokenizer.merges))}
    else:
        adds_space = scored_tokens.spaces_of(tokenizer).prepend != "never"
        entries = {"scores": scored_tokens.scores(tokenizer), "add_space_prefix": adds_space}
    types = list(map(int, scored_tokens.kinds(tokenizer, config)))
    return entries | {"tokens": exactness.tokens_by_id(tokenizer), "token_type": types}


def _templates(config: Json) -> Json:
    given = templates_in(config).items()
    texts = {re.sub("[^A-Za-z0-9]", "_", name): text for name, text in given if name and text}
    default = texts.pop("default", None)
    entries: Json = {f"tokenizer.chat_template.{name}": text for name, text in texts.items()}
    entries |= {"tokenizer.chat_templates": list(texts), "tokenizer.chat_template": default}
    return {key: value for key, value in entries.items() if value}


def _added_ids(tokenizer: FinishedTokenizer) -> dict[str, int]:
    """By role, what llama.cpp adds to each text: at most one id before it and one after it."""
    if max(map(len, tokenizer.framing)) > 1:
        return {}
    return {
        role: ids[0] for role, ids in zip(("bos", "eos"), tokenizer.framing, strict=True) if ids
    }


def _role_ids(tokenizer: FinishedTokenizer, config: Json) -> dict[str, int]:
    """Role -> id. Without a bos or eos, llama.cpp would use a fixed id, whatever its token."""
    named = roles_of(config).items()
    ids = {role: tokenizer.ids[token] for role, token in named if token in tokenizer.ids}
    for role, id_ in _added_ids(tokenizer).items():
        if ids.setdefault(role, id_) != id_:
            raise Inexact(f"the post-processor adds id {id_}, which is not the {role} token")
    # As in GPT-2, the token that ends one document then also starts the next.
    return {"bos": ids["eos"]} | ids if "eos" in ids else ids


def _roles(tokenizer: FinishedTokenizer, config: Json) -> Json:
    ids = _role_ids(tokenizer, config)
    entries: Json = {f"add_{role}_token": role in _added_ids(tokenizer) for role in ("bos", "eos")}
    entries |= {f"{key}_token_id": ids[role] for role, key in _ROLE_KEYS.items() if role in ids}
    return entries | dict(zip(_STOP_KEYS, _further_stops(tokenizer, config), strict=False))


def _further_stops(tokenizer: FinishedTokenizer, config: Json) -> list[int]:
    eos = _role_ids(tokenizer, config).get("eos")
    return [id_ for id_ in dict.fromkeys(config.get("stop_ids", ())) if id_ != eos]


def _llama_cpp(path: Path) -> Loader:
    if not (program := shutil.which(PROGRAM)):
        raise RecipeError(f"this needs {PROGRAM}, from llama.cpp, on the PATH.")
    command = [program, "-m", str(path), "--stdin", "--ids", "--no-bos", "--no-escape"]

    def encode(text: str) -> list[int]:
        run = subprocess.run(command, input=text.encode(), capture_output=True)
        if run.returncode:
            last_lines = run.stderr.decode(errors="replace").strip().splitlines()[-3:]
            raise Inexact(f"{PROGRAM} failed: {' '.join(last_lines)}")
        return list(json.loads(run.stdout))

    return encode


def _fields(data: bytes | mmap) -> Json:
    """The file's name and its `tokenizer.*` entries, without that prefix, if they are whole."""
    entries = read_metadata(data)
    names = (name for name in entries if name.startswith(("tokenizer.", "general.name")))
    fields = {name.removeprefix("tokenizer."): entries[name] for name in names}
    fields = {key: value for key, value in fields.items() if value != []}
    for (key, value), (pattern, types) in product(fields.items(), _ENTRY_TYPES.items()):
        found = (list, type(value[0])) if isinstance(value, list) else (type(value),)
        if re.fullmatch(pattern, key) and found not in types:
            raise ValueError(f"its entry {quoted(key)} has the wrong type")
    if tokens := fields.get("ggml.tokens"):
        if "ggml.model" not in fields:
            raise ValueError("it lacks the entry 'ggml.model'")
        for key in ("ggml.scores", "ggml.token_type"):
            if len(fields.get(key, tokens)) != len(tokens):
                raise ValueError(f"its entry {quoted(key)} is not as long as 'ggml.tokens'")
    return fields


def _known_split(name: str) -> tuple[tuple[str, ...], bool] | None:
    """The regexes that a value of `tokenizer.ggml.pre` stands for, and its `ignore_merges`."""
    return {name: key for key, name in _SPLIT_NAMES.items()}.get(_ALIASES.get(name, name))


def _require_same_split(name: str, tokenizer: FinishedTokenizer) -> None:
    """Compare two splits by their names, which works where llama.cpp is not installed."""
    try:
        ours, theirs = _known_split(own := split_name(tokenizer)), _known_split(name)
    except Inexact:  # The tokenizer's split has no name.
        return
    if ours and theirs and ours[0] != theirs[0]:
        raise Inexact(f"it names the split {quoted(name)}, not {quoted(own)}")


def _read_byte_level(fields: Json, split: str | None) -> Parts:
    name: str = fields.get("ggml.pre", "default")
    known, differences = _known_split(name), []
    if known:
        named = [split_step(pattern) for pattern in known[0]]
        if (steps := named if split is None else split_steps(split)) != named:
            differences.append(f"--split is not the file's own split, {quoted(name)}; remove it")
    elif split is not None:
        steps = split_steps(split)
    else:
        steps = split_steps(preset := _CLOSEST.get(name, "gpt2"))
        differences.append(
            f"it names llama.cpp's split {quoted(name)}, for which no exact regex is known, so "
            f"{preset} stands in (use the model's tokenizer.json, or give the regex to "
            "`tok-train import --split`)"
        )
    if not (merges := merge_pairs(fields.get("ggml.merges", []))):
        raise ValueError("it lacks the entry 'ggml.merges'")
    # Only `llama-bpe` has ignore_merges. It also adds BOS, unless the file says otherwise.
    is_llama_3 = bool(known and known[1])
    options, framing = {"ignore_merges": is_llama_3}, {"bos": is_llama_3}
    ids = numbered(fields["ggml.tokens"])
    pipeline = byte_level_steps(steps)
    return Parts(ids, merges, pipeline, options, framing=framing, differences=differences)


def _strip_as_phi_3(parts: Parts) -> None:
    """llama.cpp does this for a model that is called Phi-3; the file does not record it."""
    for token in parts.added.keys() - {"<unk>", "<s>", "<|endoftext|>"}:
        parts.added[token]["rstrip"] = True
    parts.warnings.append(
        "its added tokens get `rstrip`, as llama.cpp drops the whitespace after them in Phi-3. "
        "tokenizer.json also drops whitespace outside ASCII there, and llama.cpp does not."
    )


def _read_settings(fields: Json, parts: Parts) -> None:
    tokens = fields["ggml.tokens"]
    for role, key in _ROLE_KEYS.items():
        if (id_ := fields.get(f"ggml.{key}_token_id", len(tokens))) < len(tokens):
            parts.roles[role] = tokens[id_]
    stops = (fields.get(f"ggml.{key}", len(tokens)) for key in _STOP_KEYS)
    parts.stop_ids = list(dict.fromkeys(id_ for id_ in stops if id_ < len(tokens)))
    for role in ("bos", "eos"):
        parts.framing[role] = fields.get(f"ggml.add_{role}_token", parts.framing.get(role, False))
    for key, text in fields.items():
        kind, _, name = key.partition(".")
        if kind == "chat_template":
            parts.templates[name or "default"] = text
