"""TSV: a table whose delimiter is a tab, unless its header shows another."""

from functools import partial

from tok_train.corpus.readers import csv

read = partial(csv.read, usual_delimiter="\t")
