"""The command that checks a finished tokenizer."""

from tok_train.api.arguments import CorpusLike, TokenizerLike, file_errors, open_folder, plan_corpus
from tok_train.runtime.reporting import Reporter
from tok_train.verification import checks
from tok_train.verification.findings import Findings


@file_errors()
def verify(
    tokenizer: TokenizerLike, corpus: CorpusLike | None = None, *, quiet: bool = False
) -> Findings:
    """Check a BPE tokenizer's ids, files, round trips and loaders.

    Args:
        tokenizer: A folder, a tokenizer.json, a Hugging Face model id, a `tokenizers.Tokenizer`
            or a `Result`.
        corpus: Text to round-trip: a path, a dict of a source's keys, or an iterable of strings.
        quiet: Show no progress bar.

    Returns:
        `.errors`, `.warnings`, the checks that were `.checked` or `.skipped`, and `.ok`, which is
        true if there is no error. Only a tokenizer or corpus that cannot be opened raises.
    """
    reporter = Reporter(quiet)
    plan = None if corpus is None else plan_corpus(corpus, reporter)
    findings = checks.verify(open_folder(tokenizer), plan, reporter)
    findings.warnings += reporter.warnings
    findings._printed = reporter.warnings
    return findings
