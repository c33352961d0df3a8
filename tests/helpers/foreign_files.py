"""Small tokenizers in other programs' formats."""

import io
import json
from base64 import b64encode
from pathlib import Path

import sentencepiece
from sentencepiece.sentencepiece_model_pb2 import ModelProto
from tokenizers.pre_tokenizers import ByteLevel

from helpers.toy_tokenizers import mixed_texts
from tok_train.tokenizer.byte_alphabet import FALLBACK_TOKENS

BYTES = [bytes([byte]) for byte in range(256)]
# No two tokens spell "xyz", so only a look-up of the whole word finds it.
RANKS = {data: n for n, data in enumerate([*BYTES, b"he", b" t", b" the", b"th", b"  ", b"xyz"])}


def write_ranks(path, ranks=RANKS):
    lines = (b"%s %d\n" % (b64encode(data) or b"=", rank) for data, rank in ranks.items())
    Path(path).write_bytes(b"".join(lines))
    return path


def write_config(folder, **keys):
    Path(folder, "tokenizer_config.json").write_text(json.dumps(keys))


def train_sentencepiece(**options):
    model = io.BytesIO()
    plain = {"model_type": "bpe", "normalization_rule_name": "identity", "byte_fallback": True}
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(mixed_texts(0, 100)),
        model_writer=model,
        vocab_size=420,
        hard_vocab_limit=False,
        minloglevel=2,
        num_threads=1,
        **plain | options,
    )
    Path("a.bin").write_bytes(model.getvalue())
    return sentencepiece.SentencePieceProcessor("a.bin")


def sentencepiece_file(path, user_defined=(), more=(), trims=False):
    """A model of a few pieces, with Llama 2's settings. `more` are pieces with their scores."""
    model = ModelProto()
    model.trainer_spec.model_type, model.trainer_spec.byte_fallback = model.trainer_spec.BPE, True
    model.normalizer_spec.remove_extra_whitespaces = trims
    typed = {
        "UNKNOWN": ["<unk>"],
        "CONTROL": ["<s>", "</s>"],
        "BYTE": FALLBACK_TOKENS,
        "USER_DEFINED": user_defined,
    }
    for kind, pieces in typed.items():
        for piece in pieces:
            model.pieces.add(piece=piece, score=0, type=kind)
    learned = [(piece, -1 - rank) for rank, piece in enumerate(["▁a", "▁b", *"▁ab"])]
    for piece, score in [*learned, *more]:
        model.pieces.add(piece=piece, score=score)
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_bytes(model.SerializeToString())
    return sentencepiece.SentencePieceProcessor(path)


def clip_folder(folder, pad="<|endoftext|>"):
    """As Stable Diffusion ships it: vocab.json, merges.txt and a config."""
    merges = [("t", "h"), ("th", "e</w>"), ("a", "t</w>")]
    alphabet = [symbol + end for end in ("", "</w>") for symbol in sorted(ByteLevel.alphabet())]
    tokens = [*alphabet, *map("".join, merges), "<|startoftext|>", "<|endoftext|>"]
    Path(folder).mkdir()
    Path(folder, "vocab.json").write_text(json.dumps({t: id_ for id_, t in enumerate(tokens)}))
    Path(folder, "merges.txt").write_text("\n".join(["#version: 0.2", *map(" ".join, merges)]))
    write_config(folder, tokenizer_class="CLIPTokenizer", pad_token=pad)
    return folder
