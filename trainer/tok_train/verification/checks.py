"""Every check of a tokenizer. `verify` runs all, and the gate those that can fail."""

from collections.abc import Collection, Sequence
from typing import Unpack

from tok_train.api.arguments import open_folder
from tok_train.api.command import command
from tok_train.api.corpora import open_corpora
from tok_train.api.options import CorpusLike, MeasuringOptions, TokenizerLike
from tok_train.corpus.sources.arguments import refuse_splits_and_columns
from tok_train.runtime.errors import TokTrainError
from tok_train.runtime.reporting import Reporter
from tok_train.tokenizer.finished import FinishedTokenizer
from tok_train.tokenizer.folder import TokenizerFolder
from tok_train.tokenizer.parsing import BrokenMerges
from tok_train.tokenizer.transformers_classes import decoder_without_class
from tok_train.verification.chat import check_templates
from tok_train.verification.files import check_files, check_hashes, check_model, check_target
from tok_train.verification.findings import Findings
from tok_train.verification.ids import check_ids, check_merges, check_settings
from tok_train.verification.loaders import (
    absence_warnings,
    check_formats,
    check_transformers,
    needs_transformers,
)
from tok_train.verification.round_trips import Loss, check_hard_texts, check_pairs
from tok_train.verification.tokens import check_added, check_keys, check_patterns, check_reach


def find_faults(folder: TokenizerFolder, tries_transformers: bool = True) -> Findings:
    """The checks that can fail without a corpus. transformers is slow to import."""
    findings = Findings()
    # The other losses are what the recipe asks for, or what its kind of tokenizer always does.
    if _check_alone(folder, findings, warns_of=[Loss.UNKNOWN]):
        check_formats(folder, [], findings)
        if tries_transformers and needs_transformers(folder):
            check_transformers(folder, [], findings)
    return findings


@command
def verify(
    reporter: Reporter,
    tokenizer: TokenizerLike,
    corpus: CorpusLike | None = None,
    **options: Unpack[MeasuringOptions],
) -> Findings:
    """Check a BPE tokenizer's ids, files, round trips and loaders.

    A fault is one of the result's `errors`. Only an input that cannot be opened raises.

    Args:
        tokenizer: A path, a model id, a `Result`, or a tokenizer of transformers or `tokenizers`.
        corpus: Text to round-trip, in any form that `audit` takes.
    """
    refuse_splits_and_columns(corpus)
    sources = open_corpora(corpus, reporter, options).sources
    folder = open_folder(tokenizer, reporter)
    findings = Findings(_printed=reporter.warnings)
    # A corpus shows better than the built-in texts what its tokenizer needs to keep.
    if not (finished := _check_alone(folder, findings, warns_of=[] if sources else [*Loss])):
        return findings
    check_merges(finished, findings)
    check_patterns(finished, findings)
    check_reach(finished, findings)
    sample: Sequence[str] = ()
    if sources:
        from tok_train.verification.corpus import check_corpus  # It loads the kernels.

        sample = check_corpus(finished, sources, findings, reporter, options["threads"])
    check_formats(folder, sample, findings)
    findings.warnings += absence_warnings(folder)
    check_transformers(folder, sample, findings)
    if manifest := folder.manifest:
        if differences := manifest.imported.get("differences"):
            findings.warnings.append(f"it was imported with --inexact: {'; '.join(differences)}.")
        for fault in findings.excuse(lambda one: manifest.excuses(one.key, one.allowance)):
            if fault.key in manifest.inherited:
                why = "inherited from its input"
            elif manifest.allow is None:
                why = "written before tok-train 0.3 refused this"
            else:
                why = f"accepted as {fault.allowance}"
            findings.warnings.append(f"{why}: {fault.message}")
    return findings


def _check_alone(
    folder: TokenizerFolder, findings: Findings, warns_of: Collection[Loss]
) -> FinishedTokenizer | None:
    """The checks that need no other loader. Returns the tokenizer, unless it cannot be used."""
    try:
        tokenizer = folder.require_bpe().tokenizer
    except BrokenMerges as damage:
        findings.fail(str(damage))
        findings.skipped.append("the other checks: `tokenizers` cannot load such a file.")
        return None
    check_ids(folder, findings)
    check_settings(tokenizer, findings)
    try:
        check_hashes(folder, findings)
        check_files(folder, findings)
        check_model(folder, findings)
        check_target(folder, findings)
        check_templates(folder, findings)
    except TokTrainError as damage:
        findings.fail(str(damage))
        findings.skipped.append("the other checks: a file is damaged.")
        return None
    if tokenizer.model["unk_token"] and tokenizer.model["unk_token"] not in tokenizer.vocab:
        findings.skipped.append("the other checks: encoding fails without the unknown token.")
        return None
    if (decoder := decoder_without_class(tokenizer)) != tokenizer.steps["decoder"]:
        findings.warnings.append(
            f"its decoder leaves {tokenizer.suffix} in the text. Only transformers' CLIPTokenizer "
            "turns that into a space; `tok-train import` writes a decoder that does."
        )
        tokenizer = tokenizer.changed(decoder=decoder)
    try:
        check_hard_texts(tokenizer, findings, warns_of)
    except TokTrainError as reason:
        key = "normalizer" if tokenizer.pipeline.normalizers else "pre_tokenizer"
        findings.fail(str(reason), at=(key,))
        findings.skipped.append("the other checks: encoding fails.")
        return None
    check_keys(tokenizer, findings)
    check_added(tokenizer, findings)
    check_pairs(tokenizer, findings)
    return tokenizer
