"""tokenizer.model, a SentencePiece BPE model."""

from pathlib import Path
from typing import Any

from tok_train.formats import exactness, scored_tokens
from tok_train.formats.exactness import Inexact, Loader
from tok_train.runtime.errors import import_extra
from tok_train.runtime.json_files import Json
from tok_train.tokenizer.finished import FinishedTokenizer
from tok_train.tokenizer.roles import roles_of

MODEL = "tokenizer.model"
FILES = (MODEL,)


def empty_model() -> Any:
    return import_extra("sentencepiece.sentencepiece_model_pb2", "export").ModelProto()


def check(tokenizer: FinishedTokenizer, config: Json) -> list[str]:
    empty_model()
    caveats = scored_tokens.check_pieces(tokenizer)
    if not scored_tokens.unknown_token(tokenizer, config):
        raise Inexact("it needs an unknown token. Set roles.unk")
    if not tokenizer.byte_fallback and not tokenizer.model.get("fuse_unk"):
        raise Inexact(
            "it gives one unknown token for a run of unknown characters, where this tokenizer "
            "gives one for each. Set model.byte_fallback: true"
        )
    if tokenizer.specials:
        caveats.append("it never reads a special token from text: add special tokens by id")
    return caveats + exactness.framing_caveats(tokenizer)


def render(tokenizer: FinishedTokenizer, config: Json, title: str) -> dict[str, bytes]:
    model = empty_model()
    entries = zip(
        tokenizer.ids,
        scored_tokens.scores(tokenizer),
        scored_tokens.kinds(tokenizer, config),
        strict=True,
    )
    for token, score, kind in entries:
        model.pieces.add(piece=token, score=score, type=int(kind))
    spec = model.trainer_spec
    spec.model_type = spec.BPE
    spec.vocab_size = len(model.pieces)
    spec.byte_fallback = tokenizer.byte_fallback
    unknown = scored_tokens.unknown_token(tokenizer, config) or ""
    _set_roles(model, tokenizer, roles_of(config) | {"unk": unknown})
    model.normalizer_spec.name = "identity"
    model.normalizer_spec.add_dummy_prefix = scored_tokens.spaces_of(tokenizer).prepend != "never"
    model.normalizer_spec.remove_extra_whitespaces = False
    return {MODEL: model.SerializeToString(deterministic=True)}


def _set_roles(model: Any, tokenizer: FinishedTokenizer, roles: dict[str, str]) -> None:
    for role in ("unk", "bos", "eos", "pad"):
        token = roles.get(role, "")
        setattr(model.trainer_spec, f"{role}_id", tokenizer.ids.get(token, -1))
        if token in tokenizer.ids:
            setattr(model.trainer_spec, f"{role}_piece", token)


def load(folder: Path, tokenizer: FinishedTokenizer) -> Loader:
    sentencepiece = import_extra("sentencepiece", "export")
    processor = sentencepiece.SentencePieceProcessor(model_proto=(folder / MODEL).read_bytes())
    found = {processor.id_to_piece(id_): id_ for id_ in range(len(processor))}
    exactness.require_same_ids(found, exactness.expected_in(found, tokenizer))
    return lambda texts: [processor.encode(text) for text in texts]
