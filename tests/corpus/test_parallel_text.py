"""Parallel text: which file is which language, and which line is which sentence."""

from pathlib import Path

import pytest

from helpers.corpora import save
from tok_train.corpus.sources.parallel_text import language_files, read_parallel
from tok_train.runtime.errors import RecipeError
from tok_train.runtime.reporting import Reporter


def sentences_of(files):
    for name, content in files.items():
        save(f"set/{name}", content)
    return read_parallel(language_files(Path("set")), Reporter())


def test_a_name_may_end_with_its_language():
    files = {"dev.en": "a", "dev.yo": "b", "dev.zh-Hans": "c", "dev.tsv": "no", "paper.pdf": "no"}
    assert sentences_of(files) == {"en": ["a"], "yo": ["b"], "zh-Hans": ["c"]}
    with pytest.raises(RecipeError, match="both the text of en"):
        sentences_of({"test.en": "a", "test.yo": "b"})


@pytest.mark.parametrize("end", ["", "\n", "\n\n \n"])
def test_line_n_is_sentence_n_although_translations_are_missing(end):
    files = {"en.txt": "one\n\nthree\nfour\nfive" + end, "de.txt": "eins\nzwei\n\nvier\n\n"}
    assert sentences_of(files) == {"de": ["eins", "vier"], "en": ["one", "four"]}


def test_empty_lines_that_only_space_one_file_out_are_passed_over():
    files = {"en.txt": "one\n\ntwo\n\nthree\n", "de.txt": "eins\nzwei\ndrei\n"}
    assert sentences_of(files) == {"de": ["eins", "zwei", "drei"], "en": ["one", "two", "three"]}
