"""tokenizer.tiktoken, a list of byte strings by rank, and tiktoken.json, its other arguments."""

from base64 import b64decode, b64encode
from itertools import pairwise
from pathlib import Path

from tok_train.formats import exactness
from tok_train.formats.exactness import Inexact, Loader
from tok_train.formats.regexes import tiktoken_pattern
from tok_train.runtime.errors import import_extra
from tok_train.runtime.json_files import Json, json_bytes, read_json
from tok_train.runtime.text import quoted, some_of
from tok_train.tokenizer.byte_alphabet import from_stand_ins
from tok_train.tokenizer.finished import FinishedTokenizer

RANKS, SETTINGS = FILES = ("tokenizer.tiktoken", "tiktoken.json")


def check(tokenizer: FinishedTokenizer, config: Json) -> list[str]:
    import_extra("tiktoken", "export")
    tiktoken_pattern(exactness.byte_level_patterns(tokenizer))
    exactness.require_plain_model(tokenizer)
    exactness.require_no_overlap(tokenizer, same_start=True)
    if tokenizer.missing_bytes:
        raise Inexact(f"it needs every byte, and {len(tokenizer.missing_bytes)} have no token")
    caveats = exactness.normalizer_caveats(tokenizer.normalizers)
    if plain := [token for token in tokenizer.added if token not in tokenizer.specials]:
        caveats.append(f"it knows {some_of(plain)} as special: pass them in allowed_special")
    return caveats + exactness.strip_caveats(tokenizer) + exactness.framing_caveats(tokenizer)


def render(tokenizer: FinishedTokenizer, config: Json, title: str) -> dict[str, bytes]:
    ids = tokenizer.ids
    for earlier, later in pairwise(exactness.merge_ranks(tokenizer)):
        if ids[earlier] > ids[later]:
            raise Inexact(
                f"it merges in id order, but {quoted(earlier)} (id {ids[earlier]}) is merged "
                f"before {quoted(later)} (id {ids[later]})"
            )
    # A token that the merges cannot reach is left out, or tiktoken would produce it.
    kept = tokenizer.reachable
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
        "pat_str": tiktoken_pattern(exactness.byte_level_patterns(tokenizer)),
        "special_tokens": special_tokens(tokenizer),
    }
    return {RANKS: b"".join(lines), SETTINGS: json_bytes(settings)}


def special_tokens(tokenizer: FinishedTokenizer) -> dict[str, int]:
    return {token: id_ for token, id_ in tokenizer.ids.items() if token in tokenizer.added}


def load(folder: Path, tokenizer: FinishedTokenizer) -> Loader:
    tiktoken = import_extra("tiktoken", "export")
    # tiktoken's own reader caches a file by its path, so it may answer with an older one.
    lines = (line.split() for line in (folder / RANKS).read_bytes().splitlines() if line)
    ranks = {b64decode(data, validate=True): int(rank) for data, rank in lines}
    settings = read_json(folder / SETTINGS)
    expected = {from_stand_ins(token): id_ for token, id_ in tokenizer.vocab.items()}
    needed = {from_stand_ins(token) for token in tokenizer.reachable} - {None}
    wrong = [data for data in {*ranks, *needed} if ranks.get(data or b"") != expected.get(data)]
    if wrong:
        names = sorted((data or b"").decode(errors="backslashreplace") for data in wrong)
        raise Inexact(f"it lacks {some_of(names)}, or has other ids for them")
    encoding = tiktoken.Encoding(
        settings["name"],
        pat_str=settings["pat_str"],
        mergeable_ranks=ranks,
        special_tokens=settings["special_tokens"],
    )
    exactness.require_same_ids(settings["special_tokens"], special_tokens(tokenizer))
    return lambda texts: [encoding.encode(text, allowed_special="all") for text in texts]
