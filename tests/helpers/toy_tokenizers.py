"""Small tokenizers that `tokenizers` trains, and folders of them."""

import json
import random
import shutil
from functools import cache

import pytest
from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, trainers

from tok_train.formats.registry import render_format
from tok_train.runtime.errors import OutageError
from tok_train.runtime.json_files import json_bytes
from tok_train.storage.reading import open_tokenizer
from tok_train.tokenizer.byte_alphabet import FALLBACK_TOKENS
from tok_train.tokenizer.finished import FinishedTokenizer
from tok_train.tokenizer.folder import TokenizerFolder
from tok_train.tokenizer.manifest import file_hashes
from tok_train.tokenizer.presets import PATTERNS

GPT2 = "openai-community/gpt2"
ROBERTA = "FacebookAI/roberta-base"
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SPECIALS = ["<unk>", "<s>", "</s>", "<|slot_0|>", "<|slot_1|>", "<|slot_2|>"]
ROLES = {"bos_token": "<s>", "eos_token": "</s>"}
WORDS = [
    *("the", "then", "There", "THEY'RE", "it's", "we'll", "banana", "aaaa", "HTTPServer"),
    *("bài", "TẬP", "người", "ещё", "булок", "中文", "日本語", "カタカナ", "किताब", "مرحبا"),
    *("1", "2024", "1234567", "x+=1;", "...", "(a)", "/usr/", "🙂", "ภาษา", "한국어"),
]

needs_llama_cpp = pytest.mark.skipif(
    not shutil.which("llama-tokenize"), reason="llama-tokenize, from llama.cpp, is not on the PATH"
)


def mixed_texts(seed, count):
    chance = random.Random(seed)
    gaps = [" ", " ", " ", "", "  ", "\n", "\n\n", ", ", "\t", " \r\n"]
    return [
        "".join(chance.choice(WORDS) + chance.choice(gaps) for _ in range(12)) for _ in range(count)
    ]


def _trained(tokenizer, alphabet=()):
    trainer = trainers.BpeTrainer(
        vocab_size=520, special_tokens=SPECIALS, initial_alphabet=alphabet, show_progress=False
    )
    tokenizer.train_from_iterator(mixed_texts(0, 200), trainer)
    return tokenizer.to_str()


@cache
def _byte_level(split):
    tokenizer = Tokenizer(models.BPE())
    steps = [pre_tokenizers.Split(Regex(p), "isolated") for p in PATTERNS.get(split, [split])]
    steps.append(pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False))
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(steps)
    tokenizer.decoder = decoders.ByteLevel()
    return _trained(tokenizer, pre_tokenizers.ByteLevel.alphabet())


def byte_level(split="llama3"):
    """The document of a byte-level tokenizer with a preset or a regex."""
    return json.loads(_byte_level(split))


@cache
def _llama_style(metaspace):
    tokenizer = Tokenizer(models.BPE(unk_token="<unk>", byte_fallback=True, fuse_unk=True))
    if metaspace:
        tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    else:
        steps = [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
        tokenizer.normalizer = normalizers.Sequence(steps)
    tokenizer.decoder = decoders.Sequence(
        [
            decoders.Replace("▁", " "),
            decoders.ByteFallback(),
            decoders.Fuse(),
            decoders.Strip(" ", 1),
        ]
    )
    return _trained(tokenizer)


def llama_style(metaspace=False):
    """The document of a character-level tokenizer with byte fallback."""
    document = json.loads(_llama_style(metaspace))
    for token in FALLBACK_TOKENS:
        append(document, token)
    return document


def append(document, token, inside=True, **added):
    """Give `token` the next id; with any flag, it is an added token too."""
    vocab = document["model"]["vocab"]
    id_ = vocab.get(token, len({*vocab, *(entry["content"] for entry in document["added_tokens"])}))
    if inside:
        vocab[token] = id_
    if added:
        flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized", "special"), False)
        document["added_tokens"].append({"id": id_, "content": token} | flags | added)
    return id_


def as_tokenizer(document):
    return Tokenizer.from_str(json.dumps(document))


def rendered(name, document, config=ROLES):
    """The files of a format, which have passed no gate."""
    return render_format(name, TokenizerFolder.of("toy", FinishedTokenizer(document), config))


def write_folder(folder, document, formats=(), **settings):
    """The four standard files, and extra formats."""
    added = document["added_tokens"]
    decoder = {str(e["id"]): {key: e[key] for key in e if key != "id"} for e in added}
    config = {"added_tokens_decoder": decoder, "tokenizer_class": "PreTrainedTokenizerFast"}
    config |= ROLES | settings
    files = {
        "tokenizer.json": json_bytes(document),
        "tokenizer_config.json": json_bytes(config),
        "added_tokens.json": json_bytes({entry["content"]: entry["id"] for entry in added}),
    }
    for name in formats:
        files |= rendered(name, document, config)
    specials = {entry["content"]: entry["id"] for entry in added if entry["special"]}
    manifest = {
        "name": "toy",
        "vocab_size": len({*document["model"]["vocab"], *(entry["content"] for entry in added)}),
        "special_token_ids": specials,
        "format_version": 1,
        "allow": [],
        "reserved_free": {token: id_ for token, id_ in specials.items() if "slot" in token},
        "files": file_hashes(files),
    }
    folder.mkdir()
    for name, content in (files | {"manifest.json": json_bytes(manifest)}).items():
        (folder / name).write_bytes(content)
    return folder


def read(path):
    return json.loads(path.read_bytes())


def change(path, edit):
    content = read(path)
    edit(content)
    path.write_bytes(json_bytes(content))


def contents(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


@cache
def from_hub(model):
    """A published tokenizer. Only an outage skips the test; any other error fails it."""
    try:
        return open_tokenizer(model)
    except OutageError as error:
        pytest.skip(f"{model} cannot be fetched: {error}")
