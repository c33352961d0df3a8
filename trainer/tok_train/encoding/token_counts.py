"""How often each token of a tokenizer occurs in a corpus."""

import numpy as np

from tok_train.corpus.batch import Batch, SourcePlan
from tok_train.encoding.text_encoder import TextEncoder
from tok_train.runtime.arrays import Int64s
from tok_train.runtime.kernels.compiled_cache import compiling_for
from tok_train.runtime.machine import usable_cores
from tok_train.runtime.parallel import in_order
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
    with compiling_for(reporter):
        encoder = TextEncoder(tokenizer)

    def count(batch: Batch) -> Int64s:
        return encoder.encode(batch, plan.label).counts

    counts = in_order(count, plan.read(plan.label, reporter), threads or usable_cores())
    return sum(counts, np.zeros(tokenizer.id_limit, np.int64))
