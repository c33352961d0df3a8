"""`tok-train verify`: every check, on a tokenizer from anywhere."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from tok_train.corpus.argument import source_from
from tok_train.runtime.errors import RecipeError, TokTrainError
from tok_train.runtime.json_files import read_json
from tok_train.runtime.reporting import Reporter
from tok_train.storage.folder import Bundle
from tok_train.storage.locating import locate
from tok_train.verification.files import check_files, check_hashes, check_templates
from tok_train.verification.findings import Findings
from tok_train.verification.ids import check_ids, check_merges
from tok_train.verification.loaders import check_formats, check_transformers
from tok_train.verification.round_trips import check_corpus, check_hard_texts
from tok_train.verification.tokens import check_added, check_reach

# Passages keep memory flat, whatever the size of a document.
_PASSAGE = 10_000
_PASSAGES_AT_ONCE = 200


def verify(reference: str, corpus: str | None, reporter: Reporter) -> Findings:
    if corpus == "":
        raise RecipeError("--corpus is empty. Name a file, a folder or a glob.")
    findings = Findings()
    path = locate(reference)
    check_merges(read_json(path), findings)
    if findings.errors:
        findings.skipped.append("all else: `tokenizers` cannot load such a file.")
        return findings
    bundle = Bundle.open(reference)
    vocabulary = bundle.vocabulary
    check_ids(path, vocabulary, findings)
    try:
        check_hashes(bundle, findings)
        check_files(bundle, findings)
        check_templates(bundle, findings)
    except TokTrainError as damage:
        findings.errors.append(str(damage))
        findings.skipped.append("all else: a file is damaged.")
        return findings
    if vocabulary.model.get("unk_token") not in (None, *vocabulary.vocab):
        findings.skipped.append("all else: encoding fails without the unknown token.")
        return findings
    check_reach(vocabulary, findings)
    check_added(vocabulary, vocabulary.added, findings)
    check_hard_texts(vocabulary, findings)
    sample: list[str] = []
    if corpus is not None:
        check_corpus(vocabulary, _batches(corpus, sample, reporter), findings)
    check_formats(bundle, sample, findings)
    check_transformers(bundle, sample, findings)
    return findings


def _batches(corpus: str, sample: list[str], reporter: Reporter) -> Iterator[list[str]]:
    """The corpus in passages. The first batch is kept in `sample`, for the slower loaders."""
    passages = _passages(corpus, reporter)
    while batch := list(islice(passages, _PASSAGES_AT_ONCE)):
        if not sample:
            sample += batch
        yield batch


def _passages(corpus: str, reporter: Reporter) -> Iterator[str]:
    from tok_train.corpus.sources import plan_source

    plan = plan_source(source_from(corpus, {}), Path(), reporter)
    for batch in plan.read(plan.label, reporter):
        for text in batch.texts():
            yield from (text[at : at + _PASSAGE] for at in range(0, len(text), _PASSAGE))
