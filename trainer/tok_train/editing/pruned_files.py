"""The files of a tokenizer once tokens are removed and the others are numbered anew."""

import json
from copy import deepcopy

from pydantic_core import to_json

from tok_train.editing.standalone import ID_MAP, LICENCES, files_matching, standalone_files
from tok_train.formats.registry import FORMATS, render_format
from tok_train.runtime.errors import TokTrainError
from tok_train.runtime.json_files import Json, json_bytes
from tok_train.runtime.reporting import Reporter
from tok_train.storage.folder import ADDED_TOKENS, CONFIG, SETTINGS, TOKENIZER, TokenizerFolder
from tok_train.storage.manifest import MANIFEST, Manifest, file_hashes
from tok_train.storage.model_card import with_model_card
from tok_train.storage.old_files import has_our_card
from tok_train.tokenizer.finished import FinishedTokenizer
from tok_train.tokenizer.pipeline import flattened

# These name tokens without their ids. Any file that is neither here nor rewritten is left out.
_WITHOUT_IDS = (".jinja", ".py", "normalizer.json", *SETTINGS)


def pruned_files(
    source: TokenizerFolder, ids: dict[str, int], record: Json, reporter: Reporter
) -> dict[str, bytes]:
    """`ids` has the tokens that remain. `record` is the entry for the manifest's list of edits."""
    before = source.tokenizer
    new_ids = {before.ids[token]: id_ for token, id_ in ids.items()}
    after = FinishedTokenizer(_document(before, ids))
    files = {
        name: one for name, one in standalone_files(source).items() if name.endswith(_WITHOUT_IDS)
    }
    files[TOKENIZER] = to_json(after.document, indent=2)
    files[CONFIG] = json_bytes(_config(json.loads(files[CONFIG]), new_ids, len(before.ids)))
    files[ID_MAP] = json_bytes(new_ids)
    if source.has(ADDED_TOKENS):
        added = source.json(ADDED_TOKENS)
        files[ADDED_TOKENS] = json_bytes({token: ids[token] for token in added if token in ids})
    for name in source.formats:
        try:
            files |= render_format(name, after, source.format_config, source.title)
        except TokTrainError as reason:
            reporter.warn(f"the output has no {' or '.join(FORMATS[name].FILES)}: {reason}")
    if source.manifest:
        files[MANIFEST] = json_bytes(_manifest(source.manifest, after, files, record).to_dict())
    if has_our_card(source):
        files = with_model_card(files, source.config)
    return files | files_matching(source.origin, LICENCES if source.has(CONFIG) else ())


def _document(before: FinishedTokenizer, ids: dict[str, int]) -> Json:
    document = deepcopy(before.document | {"model": None})
    for entry in document.get("added_tokens") or []:
        entry["id"] = ids[entry["content"]]
    for step in flattened(document.get("post_processor")):
        for key in step.keys() & {"cls", "sep"}:
            step[key][1] = ids[step[key][0]]
        for entry in step.get("special_tokens", {}).values():
            entry["ids"] = [ids[token] for token in entry["tokens"]]
    if padding := document.get("padding"):
        padding["pad_id"] = ids[padding["pad_token"]]
    merges = [
        as_written
        for as_written, pair in zip(before.model["merges"], before.merges, strict=True)
        if all(token in ids for token in (*pair, before.joined(*pair)))
    ]
    vocab = {token: id_ for token, id_ in ids.items() if token in before.vocab}
    return document | {"model": before.model | {"vocab": vocab, "merges": merges}}


def _config(config: Json, new_ids: dict[int, int], old_size: int) -> Json:
    for key, value in config.items():
        if key == "added_tokens_decoder":
            entries = ((new_ids.get(int(id_)), entry) for id_, entry in value.items())
            config[key] = {str(id_): entry for id_, entry in entries if id_ is not None}
        elif key.endswith("_token_id") and isinstance(value, int):
            config[key] = new_ids.get(value)
        elif key == "vocab_size" and value == old_size:
            config[key] = len(new_ids)
    return config


def _manifest(
    before: Manifest, after: FinishedTokenizer, files: dict[str, bytes], record: Json
) -> Manifest:
    changes = {
        "vocab_size": len(after.ids),
        "special_token_ids": after.specials,
        "fillers": len(after.fillers),
        "reserved_free": {token: after.ids[token] for token in before.reserved_free},
        "files": file_hashes({name: files[name] for name in files if "/" not in name}),
        "edits": [*before.edits, record],
    }
    return before.model_copy(update=changes)
