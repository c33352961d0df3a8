"""Every check of a tokenizer. `verify` runs all, and the gate those that can fail."""

from collections.abc import Sequence

from tok_train.corpus.batch import TextSource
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
from tok_train.verification.round_trips import check_hard_texts, check_pairs
from tok_train.verification.tokens import check_added, check_keys, check_patterns, check_reach


def find_faults(folder: TokenizerFolder, runs_programs: bool = False) -> Findings:
    """The checks that can fail without a corpus. `runs_programs`: also llama.cpp, if installed."""
    findings = Findings()
    if _check_alone(folder, findings, is_thorough=False):
        check_formats(folder, [], findings, runs_programs)
        if needs_transformers(folder):
            check_transformers(folder, [], findings)
    return findings


def verify(
    folder: TokenizerFolder, corpus: TextSource | None, reporter: Reporter, threads: int
) -> Findings:
    """Run every check. A fault of the tokenizer is a finding, and raises no error."""
    findings = Findings(_printed=reporter.warnings)
    if not (tokenizer := _check_alone(folder, findings, is_thorough=True)):
        return findings
    sample: Sequence[str] = ()
    if corpus is not None:
        from tok_train.verification.corpus import check_corpus  # It loads the kernels.

        sample = check_corpus(tokenizer, corpus, findings, reporter, threads)
    check_formats(folder, sample, findings, runs_programs=True)
    findings.warnings += absence_warnings(folder)
    check_transformers(folder, sample, findings)
    if manifest := folder.manifest:
        if differences := manifest.imported.get("differences"):
            findings.warnings.append(f"it was imported with --inexact: {'; '.join(differences)}.")
        excused = findings.excuse(lambda one: manifest.excuses(one.key, one.allowance))
        findings.warnings += (f"the manifest allows that {one.message}" for one in excused)
    return findings


def _check_alone(
    folder: TokenizerFolder, findings: Findings, is_thorough: bool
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
    check_keys(tokenizer, findings)
    check_added(tokenizer, findings)
    check_pairs(tokenizer, findings)
    check_hard_texts(tokenizer, findings, is_thorough)
    if is_thorough:
        check_merges(tokenizer, findings)
        check_patterns(tokenizer, findings)
        check_reach(tokenizer, findings)
    return tokenizer
