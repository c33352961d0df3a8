"""tokenizer.tiktoken, a list of byte strings by rank, and tiktoken.json, its other arguments."""

import re
from base64 import b64decode, b64encode
from itertools import pairwise
from pathlib import Path

from tok_train.encoding.word_model import reachable
from tok_train.formats import exactness
from tok_train.formats.exactness import Loader, Note, first_difference, import_texts
from tok_train.formats.interface import Format, TokenChange
from tok_train.formats.parts import Hints, Parts, byte_level_steps, split_steps
from tok_train.formats.ranks import merge_ranks, merges_from_ranks
from tok_train.formats.regexes import split_patterns, tiktoken_pattern
from tok_train.runtime.errors import Inexact, RecipeError
from tok_train.runtime.json_files import Json, json_bytes, json_object, read_json
from tok_train.runtime.scratch import Files
from tok_train.runtime.text import quoted, some_of
from tok_train.tokenizer.byte_alphabet import from_stand_ins, to_stand_ins
from tok_train.tokenizer.finished import MOST_IDS, FinishedTokenizer
from tok_train.tokenizer.normal_form import byte_level_patterns
from tok_train.tokenizer.pipeline import split_step

RANKS, SETTINGS = "tokenizer.tiktoken", "tiktoken.json"


class Tiktoken(Format):
    files = (RANKS, SETTINGS)
    has_whole_pipeline = False

    def check(self, tokenizer: FinishedTokenizer, config: Json) -> list[str]:
        tiktoken_pattern(byte_level_patterns(tokenizer.pre_tokenizers))
        exactness.require_plain_model(tokenizer)
        exactness.require_no_overlap(tokenizer, same_start=True)
        _require_every_byte(tokenizer)
        caveats = exactness.normalizer_caveats(tokenizer.normalizers)
        if plain := [token for token in tokenizer.added if token not in tokenizer.specials]:
            caveats.append(Note(f"it treats {some_of(plain)} as special: pass allowed_special"))
        return caveats + exactness.strip_caveats(tokenizer) + exactness.framing_caveats(tokenizer)

    def render(self, tokenizer: FinishedTokenizer, config: Json, title: str) -> dict[str, bytes]:
        ids = tokenizer.ids
        for earlier, later in pairwise(merge_ranks(tokenizer)):
            if ids[earlier] > ids[later]:
                raise Inexact(
                    f"it merges in id order, but {quoted(earlier)} (id {ids[earlier]}) is merged "
                    f"before {quoted(later)} (id {ids[later]})"
                )
        # A token that the merges cannot reach is left out, or tiktoken would produce it.
        kept = reachable(tokenizer)
        if tokenizer.ignore_merges:
            exactness.require_no_shortcut(tokenizer, tokenizer.ordinary)
            kept = kept | set(tokenizer.ordinary)
        lines = [
            b"%s %d\n" % (b64encode(data), id_)
            for token, id_ in ids.items()
            if token in kept and (data := from_stand_ins(token))
        ]
        settings = {
            "name": title,
            "pat_str": tiktoken_pattern(byte_level_patterns(tokenizer.pre_tokenizers)),
            "special_tokens": tokenizer.added_ids,
        }
        return {RANKS: b"".join(lines), SETTINGS: json_bytes(settings)}

    def load(self, files: Files, tokenizer: FinishedTokenizer) -> Loader:
        import tiktoken  # Every command imports this module.

        ranks, _ = _read_ranks(files[RANKS])
        settings = json_object(files[SETTINGS], SETTINGS)
        expected = {from_stand_ins(token): id_ for token, id_ in tokenizer.vocab.items()}
        needed = filter(None, map(from_stand_ins, reachable(tokenizer)))
        if wrong := [data for data in {*ranks, *needed} if ranks.get(data) != expected.get(data)]:
            names = sorted(data.decode(errors="backslashreplace") for data in wrong)
            raise Inexact(f"it lacks {some_of(names)}, or has other ids for them")
        encoding = tiktoken.Encoding(
            settings["name"],
            pat_str=settings["pat_str"],
            mergeable_ranks=ranks,
            special_tokens=settings["special_tokens"],
        )
        exactness.require_same_ids(settings["special_tokens"], tokenizer.added_ids)
        return lambda text: encoding.encode(text, allowed_special="all")

    def recognizes(self, head: bytes) -> bool:
        return bool(re.match(rb"[A-Za-z0-9+/=]+ \d+\r?\n", head))

    def read(self, path: Path, hints: Hints) -> Parts:
        """The regex and special tokens come from `hints`, or else from our tiktoken.json."""
        settings_path = path.with_name(SETTINGS)
        is_its_own = path.name == RANKS or not path.with_name(RANKS).exists()
        settings = read_json(settings_path) if is_its_own and settings_path.is_file() else {}
        if hints.split is not None:
            steps = split_steps(hints.split)
            if any(step["type"] != "Split" for step in steps) or len(steps) > 1:
                raise RecipeError(
                    f"--split: a tiktoken file takes one regex, unlike {hints.split}."
                )
            pattern = steps[0]["pattern"]["Regex"] if steps else tiktoken_pattern([])
        elif not (pattern := settings.get("pat_str")):
            raise RecipeError(
                "a tiktoken file holds no regex and no special tokens, and there is no "
                f"{SETTINGS} beside it. Give them to `tok-train import PATH -o DIR --split "
                "PRESET|REGEX --special-tokens FILE`, then use DIR. Llama 3 needs `--split llama3`."
            )
        ranks, size = _read_ranks(path.read_bytes())
        parts = parts_of(ranks, pattern)
        parts.least_size = size
        if hints.special_tokens is None:
            for token, id_ in settings.get("special_tokens", {}).items():
                parts.add(token, id_)
            if not settings and not hints.config.get("added_tokens_decoder"):
                parts.warnings.append(
                    "a tiktoken file holds no special tokens, so there are none. "
                    "Give the model's with --special-tokens."
                )
        return parts

    def edit(self, files: Files, change: TokenChange) -> dict[str, bytes]:
        settings = json_object(files[SETTINGS], SETTINGS)
        specials = change.applied_to_ids(settings.get("special_tokens", {}))
        return {SETTINGS: json_bytes(settings | {"special_tokens": specials})}


FORMAT = Tiktoken()


def _require_every_byte(tokenizer: FinishedTokenizer) -> None:
    if missing := len(tokenizer.missing_bytes):
        raise Inexact(f"tiktoken needs every byte, and there is no token for {missing} of them")


def _read_ranks(content: bytes) -> tuple[dict[bytes, int], int]:
    """The ranks, and the id that follows the file's last one.

    Not tiktoken's own reader, which caches by path and so may return an older file.
    """
    lines = [line.split() for line in content.splitlines() if line.strip()]
    # Whisper's file ends with an empty token, spelled "=", which only holds an id.
    entries = [(b64decode(data, validate=True), int(rank)) for data, rank in lines if data != b"="]
    ranks = dict(entries)
    if len(ranks) < len(entries):
        raise Inexact("it lists a token twice")
    if (size := max(int(rank) for _, rank in lines) + 1) > MOST_IDS:
        raise Inexact(f"it has the id {size - 1}, outside 0 to {MOST_IDS - 1:,}")
    return ranks, size


def parts_of(ranks: dict[bytes, int], pattern: str) -> Parts:
    """The tokenizer that tiktoken makes of these ranks and this regex, checked against it."""
    import tiktoken

    ids = {to_stand_ins(data): rank for data, rank in ranks.items()}
    merges = merges_from_ranks(ids)
    # tiktoken looks a whole word up first. That matters only for tokens that no merge builds.
    ignore_merges = len(merges) < sum(len(token) > 1 for token in ids)
    patterns = split_patterns(pattern)
    steps = byte_level_steps([split_step(regex) for regex in patterns])
    parts = Parts(ids, merges, steps, {"ignore_merges": ignore_merges})
    try:
        tiktoken_pattern(patterns)
    except Inexact as unsafe_syntax:
        parts.differences.append(str(unsafe_syntax))
    encoding = tiktoken.Encoding("", pat_str=pattern, mergeable_ranks=ranks, special_tokens={})
    tokenizer = parts.tokenizer()
    _require_every_byte(tokenizer)
    texts = import_texts(tokenizer)
    parts.differences += first_difference(encoding.encode_ordinary, tokenizer, texts)
    return parts
