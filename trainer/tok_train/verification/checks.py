"""`tok-train verify`: every check, on a tokenizer from anywhere."""

from collections.abc import Iterator
from itertools import islice

from tok_train.corpus.batch import TextSource
from tok_train.runtime.errors import TokTrainError
from tok_train.runtime.reporting import Reporter
from tok_train.tokenizer.folder import TokenizerFolder
from tok_train.tokenizer.parsing import BrokenMerges
from tok_train.tokenizer.transformers_classes import decoder_without_class
from tok_train.verification.files import check_files, check_hashes, check_templates
from tok_train.verification.findings import Findings
from tok_train.verification.ids import check_ids, check_merges
from tok_train.verification.loaders import absence_warnings, check_formats, check_transformers
from tok_train.verification.round_trips import check_corpus, check_hard_texts, check_pairs
from tok_train.verification.tokens import check_added, check_patterns, check_reach

# Documents are checked in passages of this many characters, so that memory stays bounded.
_PASSAGE = 10_000
_PASSAGES_AT_ONCE = 200


def verify(folder: TokenizerFolder, corpus: TextSource | None, reporter: Reporter) -> Findings:
    """Run every check. A fault of the tokenizer is a finding, and raises no error."""
    findings = Findings(_printed=reporter.warnings)
    try:
        tokenizer = folder.require_bpe().tokenizer
    except BrokenMerges as damage:
        findings.errors.append(str(damage))
        findings.skipped.append("the other checks: `tokenizers` cannot load such a file.")
        return findings
    check_merges(tokenizer, findings)
    check_ids(folder, findings)
    try:
        check_hashes(folder, findings)
        check_files(folder, findings)
        check_templates(folder, findings)
    except TokTrainError as damage:
        findings.errors.append(str(damage))
        findings.skipped.append("the other checks: a file is damaged.")
        return findings
    if tokenizer.model.get("unk_token") not in (None, *tokenizer.vocab):
        findings.skipped.append("the other checks: encoding fails without the unknown token.")
        return findings
    if (decoder := decoder_without_class(tokenizer)) != tokenizer.steps["decoder"]:
        findings.warnings.append(
            f"its decoder leaves {tokenizer.suffix} in the text. Only transformers' CLIPTokenizer "
            "turns that into a space; `tok-train import` writes a decoder that does."
        )
        tokenizer = tokenizer.changed(decoder=decoder)
    if folder.manifest and (differences := folder.manifest.imported.get("differences")):
        findings.warnings.append(f"it was imported with --inexact: {'; '.join(differences)}.")
    check_patterns(tokenizer, findings)
    check_reach(tokenizer, findings)
    check_added(tokenizer, tokenizer.added, findings)
    check_pairs(tokenizer, findings)
    if corpus is None or tokenizer.byte_level or tokenizer.byte_fallback:
        check_hard_texts(tokenizer, findings)
    else:
        findings.skipped.append("built-in texts: a character alphabet is judged by the corpus.")
    sample: list[str] = []
    if corpus is not None:
        check_corpus(tokenizer, _batches(corpus, sample, reporter), findings)
    check_formats(folder, sample, findings)
    findings.warnings += absence_warnings(folder)
    check_transformers(folder, sample, findings)
    return findings


def _batches(corpus: TextSource, sample: list[str], reporter: Reporter) -> Iterator[list[str]]:
    """The corpus in passages. The first batch is kept in `sample`, for the slower loaders."""
    passages = _passages(corpus, reporter)
    while batch := list(islice(passages, _PASSAGES_AT_ONCE)):
        if not sample:
            sample += batch
        yield batch


def _passages(corpus: TextSource, reporter: Reporter) -> Iterator[str]:
    for batch in corpus.read(corpus.label, reporter):
        for text in batch.texts():
            yield from (text[at : at + _PASSAGE] for at in range(0, len(text), _PASSAGE))
