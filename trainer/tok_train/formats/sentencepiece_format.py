"""tokenizer.model, a SentencePiece BPE model."""

import re
from base64 import b64encode
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tok_train.formats import exactness, scored_tokens, tiktoken_format
from tok_train.formats.exactness import Loader, Note, OtherAlgorithm, first_difference, import_texts
from tok_train.formats.interface import Format, TokenChange
from tok_train.formats.parts import Hints, Parts
from tok_train.formats.scored_tokens import PREPEND, REPLACE, SPACE, TokenType, removing
from tok_train.runtime.errors import Inexact
from tok_train.runtime.json_files import Json
from tok_train.runtime.scratch import Files
from tok_train.tokenizer.config import content_of, roles_of
from tok_train.tokenizer.finished import FinishedTokenizer
from tok_train.tokenizer.folder import TokenizerFolder
from tok_train.tokenizer.pipeline import joined, replace_step, space_decoder
from tok_train.tokenizer.transformers_classes import LLAMA, metaspace_step, prepend_scheme

MODEL = "tokenizer.model"
_ROLES = ("unk", "bos", "eos", "pad")


class SentencePiece(Format):
    files = (MODEL,)
    has_whole_pipeline = False
    holds_nul = False

    def check(self, tokenizer: FinishedTokenizer, config: Json) -> list[str]:
        found_alike = scored_tokens.unprefixed_tokens(tokenizer)
        sensitive = [token for token in tokenizer.added if token not in found_alike]
        caveats = scored_tokens.check_pieces(tokenizer, sensitive)
        if not scored_tokens.unknown_token(tokenizer, config):
            raise Inexact("it needs an unknown token. Set roles.unk")
        if not tokenizer.byte_fallback and not tokenizer.model.get("fuse_unk"):
            raise Inexact(
                "it gives one unknown token for a run of unknown characters, where this tokenizer "
                "gives one for each. Set model.byte_fallback: true"
            )
        if tokenizer.specials:
            caveats.append(Note("it never reads a special token from text: add them by id"))
        return caveats + exactness.framing_caveats(tokenizer)

    def render(self, tokenizer: FinishedTokenizer, config: Json, title: str) -> dict[str, bytes]:
        model = _model()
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
        _set_roles(model, dict.fromkeys(_ROLES, "") | roles_of(config) | {"unk": unknown})
        normalizer = model.normalizer_spec
        normalizer.name = "identity"
        normalizer.add_dummy_prefix = scored_tokens.spaces_of(tokenizer).prepend != "never"
        normalizer.remove_extra_whitespaces = False
        return {MODEL: model.SerializeToString(deterministic=True)}

    def load(self, files: Files, tokenizer: FinishedTokenizer) -> Loader:
        processor = _processor(files[MODEL])
        found = {processor.id_to_piece(id_): id_ for id_ in range(len(processor))}
        exactness.require_same_vocabulary(found, tokenizer)
        return lambda text: processor.encode(text)

    def recognizes(self, head: bytes) -> bool:
        """The protobuf opens with its first piece: field 1, a length, then the text and a score."""
        return bool(re.match(rb"\n.\n.{2,126}?\x15", head, re.DOTALL))

    def read(self, path: Path, hints: Hints) -> Parts:
        hints.require_no_split()
        model = _model(path.read_bytes())
        if (kind := model.trainer_spec.ModelType.Name(model.trainer_spec.model_type)) != "BPE":
            raise OtherAlgorithm(f"SentencePiece {kind.title()}")
        _rename_unused_pieces(model, hints.config)
        processor = _processor(model.SerializeToString())
        piece_scores = [piece.score for piece in model.pieces]
        parts = scored_tokens.read_pieces(
            [piece.piece for piece in model.pieces],
            piece_scores,
            [piece.type for piece in model.pieces],
            model.normalizer_spec.add_dummy_prefix,
        )
        for role in ("bos", "eos", "pad"):
            if (id_ := getattr(processor, f"{role}_id")()) >= 0:
                parts.roles[role] = processor.id_to_piece(id_)
        parts.framing["bos"] = bool(hints.tokenizer_class and hints.tokenizer_class.adds_bos)
        # SentencePiece finds its user-defined pieces after it has normalized the text, so it never
        # finds one that holds a real space.
        parts.added = {t: one for t, one in parts.added.items() if one["special"] or " " not in t}
        user_defined = [token for token, entry in parts.added.items() if not entry["special"]]
        for token in user_defined:
            parts.added[token]["normalized"] = True
        parts.steps["normalizer"] = joined("normalizer", _normalizers(model, user_defined))
        parts.differences += _inexact_settings(model)

        tokenizer = parts.tokenizer()
        texts = [*import_texts(tokenizer), *scored_tokens.tie_texts(parts, piece_scores)]
        texts += [f"{token}a {token} b{token}{token}" for token in user_defined]
        # SentencePiece never reads a special token from text.
        texts = [text for text in texts if not any(token in text for token in tokenizer.specials)]
        parts.differences += first_difference(processor.encode, tokenizer, texts)
        if not model.normalizer_spec.add_dummy_prefix:
            return parts
        if scheme := prepend_scheme(hints.tokenizer_class, hints.config):
            kept = _normalizers(model, user_defined, may_add_space=False)
            _use_metaspace(parts, scheme, [] if hints.tokenizer_class is LLAMA else kept)
        elif user_defined:
            parts.warnings.append(
                f"SentencePiece puts {SPACE} before a text that is only one user-defined piece, "
                f"such as {user_defined[0]}, and tokenizer.json does not. Longer texts agree."
            )
        return parts

    def edit(self, files: Files, change: TokenChange) -> dict[str, bytes]:
        model = _model(files[MODEL])
        spec = model.trainer_spec
        for piece in model.pieces:
            piece.piece = change.new_name(piece.piece)
            if (special := change.special.get(piece.piece)) is not None:
                piece.type = int(TokenType.CONTROL if special else TokenType.USER_DEFINED)
        if change.appended and len(model.pieces) == len(change.before.ids):
            for token in change.appended:
                model.pieces.add(piece=token, score=0.0, type=int(TokenType.CONTROL))
            spec.vocab_size = len(model.pieces)
        old = {role: getattr(spec, f"{role}_piece") for role in _ROLES}
        renamed = {role: change.renamed[old[role]] for role in old if old[role] in change.renamed}
        # The unknown piece is the one of type UNKNOWN, so that role cannot go to another token.
        _set_roles(model, renamed | {role: t for role, t in change.roles.items() if role != "unk"})
        return {MODEL: model.SerializeToString(deterministic=True)}

    def is_in(self, files: Files) -> bool:
        """Llama 3 and others ship a tiktoken file under this format's file name."""
        return MODEL in files and not tiktoken_format.FORMAT.recognizes(files[MODEL])


FORMAT = SentencePiece()


def absence_warning(folder: TokenizerFolder) -> str | None:
    """For a folder without this format: a warning, if a program then gives wrong ids."""
    if not folder.tokenizer.byte_fallback or folder.tokenizer.byte_level:
        return None
    try:
        FORMAT.check(folder.tokenizer, folder.format_config)
        advice = "Add it with `tok-train export DIR --format sentencepiece -o DIR`"
    except Inexact as reason:
        advice = f"This tokenizer cannot be written in that format: {reason}"
    return (
        f"the folder has byte fallback but no {MODEL}. Without it, llama.cpp's converter loses "
        f"the order of the merges, and gives other ids. {advice}."
    )


def _model(content: bytes = b"") -> Any:
    from sentencepiece import sentencepiece_model_pb2  # Every command imports this module.

    return sentencepiece_model_pb2.ModelProto.FromString(content)


def _set_roles(model: Any, roles: dict[str, str]) -> None:
    ids = {piece.piece: id_ for id_, piece in enumerate(model.pieces)}
    for role in roles.keys() & _ROLES:
        setattr(model.trainer_spec, f"{role}_id", ids.get(roles[role], -1))
        if roles[role] in ids:
            setattr(model.trainer_spec, f"{role}_piece", roles[role])


def _processor(content: bytes) -> Any:
    from sentencepiece import SentencePieceProcessor

    return SentencePieceProcessor(model_proto=content)


def _rename_unused_pieces(model: Any, config: Json) -> None:
    """A config may give a new name to a piece that no merge builds, as InternLM2's does."""
    names = {piece.piece for piece in model.pieces}
    entries = config.get("added_tokens_decoder", {})
    for id_, piece in enumerate(model.pieces):
        old, new = piece.piece, content_of(entries.get(str(id_)))
        if not new or new in names or piece.type in (TokenType.UNKNOWN, TokenType.BYTE):
            continue
        is_built = len(old) == 1 or any({old[:n], old[n:]} <= names for n in range(1, len(old)))
        if not is_built or piece.type in (TokenType.CONTROL, TokenType.USER_DEFINED):
            piece.piece, piece.type = new, int(TokenType.CONTROL)
            names.add(new)


def _inexact_settings(model: Any) -> Iterator[str]:
    spec = model.normalizer_spec
    if spec.precompiled_charsmap:
        yield (
            f"`tokenizers` applies its normalization rules ({spec.name}) "
            "differently to letters with combining marks"
        )
    if model.trainer_spec.treat_whitespace_as_suffix or not spec.escape_whitespaces:
        yield f"it does not mark a space by a {SPACE} at the start of the next word"


def _normalizers(model: Any, user_defined: list[str], may_add_space: bool = True) -> list[Json]:
    spec = model.normalizer_spec
    steps = [REPLACE]
    if spec.remove_extra_whitespaces:
        steps.append(scored_tokens.trimming_step(user_defined))
    if spec.add_dummy_prefix and may_add_space:
        if model.trainer_spec.treat_whitespace_as_suffix:
            steps.append(replace_step(r"(?<=[\s\S])\z", SPACE, "Regex"))
        elif user_defined:
            steps = [PREPEND, scored_tokens.unprefixing_step(user_defined), *steps]
        else:
            steps = [PREPEND, *steps]
    if spec.remove_extra_whitespaces:
        steps.insert(0, removing(r"\A +|(?<= ) +"))
    if rules := b64encode(spec.precompiled_charsmap).decode():
        steps.insert(0, {"type": "Precompiled", "precompiled_charsmap": rules})
    return steps


def _use_metaspace(parts: Parts, scheme: str, normalizers: list[Json]) -> None:
    """Mark spaces as transformers does, where the config asks for that."""
    parts.steps = {
        "normalizer": joined("normalizer", [step for step in normalizers if step != REPLACE]),
        "pre_tokenizer": metaspace_step(scheme),
        "decoder": space_decoder(SPACE, prepended=scheme != "never"),
    }
    for entry in parts.added.values():
        entry["normalized"] = False
    parts.warnings.append(
        f"its config makes transformers use Metaspace with `prepend_scheme: {scheme}`, and so does "
        f"the import. SentencePiece itself puts {SPACE} before every text, even before a space."
    )
