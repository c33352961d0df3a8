"""How often each token of a tokenizer occurs in a corpus."""

from itertools import chain

import numpy as np

from tok_train.corpus.batch import SourcePlan
from tok_train.runtime.arrays import Int64s
from tok_train.runtime.errors import TokTrainError, library_errors
from tok_train.runtime.reporting import Reporter
from tok_train.tokenizer.finished import FinishedTokenizer


def count_tokens(
    tokenizer: FinishedTokenizer, plan: SourcePlan, reporter: Reporter, threads: int | None = None
) -> Int64s:
    """Encode a corpus, and return each id's count. The post-processor's tokens are left out.

    Args:
        tokenizer: Any tokenizer. Its added tokens are counted too.
        plan: The corpus, which is read once.
        reporter: Gets the progress bar, and warnings of damaged records.
        threads: By default, one for each core.
    """
    counts = np.zeros(tokenizer.id_limit, np.int64)
    for batch in plan.read(plan.label, reporter):
        with library_errors(
            lambda reason: TokTrainError(f"`tokenizers` cannot encode {plan.label}: {reason}.")
        ):
            encodings = tokenizer.loaded.encode_batch_fast(
                list(batch.texts()), add_special_tokens=False
            )
        ids = np.fromiter(chain.from_iterable(each.ids for each in encodings), np.int64)
        counts += np.bincount(ids, minlength=len(counts))
    return counts
