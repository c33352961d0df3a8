"""The command that checks a finished tokenizer."""

from tok_train.api.arguments import CorpusLike, TokenizerLike, file_errors, open_folder
from tok_train.api.corpora import open_corpus
from tok_train.corpus.sources.opening import joined_sources
from tok_train.recipe.loading import RecipeLike
from tok_train.runtime.reporting import Reporter
from tok_train.verification import checks
from tok_train.verification.findings import Findings


@file_errors()
def verify(
    tokenizer: TokenizerLike,
    corpus: CorpusLike | None = None,
    *,
    recipe: RecipeLike | None = None,
    field: str | list[str] | None = None,
    documents: str | None = None,
    limit: int | str | None = None,
    quiet: bool = False,
) -> Findings:
    """Check a BPE tokenizer's ids, files, round trips and loaders.

    Args:
        tokenizer: A folder, a tokenizer.json, a Hugging Face model id, a `tokenizers.Tokenizer`
            or a `Result`.
        corpus: Text to round-trip, in any form that `audit` takes.
        recipe: Also read the sources of this recipe, with their keys.
        field, documents, limit: The source keys of those names, for every source.
        quiet: Show no progress bar.

    Returns:
        `.errors`, `.warnings`, the checks that were `.checked` or `.skipped`, and `.ok`, which is
        true if there is no error. Only a tokenizer or corpus that cannot be opened raises.
    """
    reporter = Reporter(quiet)
    sources = open_corpus([corpus], recipe, reporter, field=field, documents=documents, limit=limit)
    source = joined_sources(sources) if sources else None
    findings = checks.verify(open_folder(tokenizer), source, reporter)
    findings.warnings += reporter.warnings
    findings._printed = reporter.warnings
    return findings
