"""Tables without a header, and tables without quoting."""

import pytest

import tok_train
from helpers.corpora import read, read_bytes, save
from tok_train.runtime.errors import TokTrainError

TEXTS = ["the river runs past the mill", "a cat sat on the wall", "rain again on Tuesday"]
GLUED = 'id\ttext\n1\t"Hello there\n2\tmiddle row\n3\tsaid the man"\n4\tlast\n'


@pytest.mark.parametrize("delimiter", [*",;\t|", ", "])
def test_a_table_without_a_header(delimiter):
    save("a.csv", "".join(f"{n}{delimiter}{text}\r\n" for n, text in enumerate(TEXTS)))
    for keys in ({}, {"field": 0}, {"field": 1}):
        with pytest.raises(TokTrainError, match="Set `header: false`"):
            read("a.csv", **keys)
    for keys in ({}, {"field": 1}, {"field": ["1"]}):
        found = read("a.csv", header=False, **keys)
        assert (found.texts, found.stats.bytes, found.stats.fields) == (TEXTS, 70, ["1"])
    with pytest.raises(TokTrainError, match=r"no field '2'\. Its columns are '0', '1'"):
        read("a.csv", header=False, field=2)


def test_without_a_header_commas_in_the_text_do_not_hide_the_delimiter():
    texts = ["a, b", "c", "d, e, f", "g, h"]
    content = "".join(f"x;{text}\n" for text in texts)
    assert read_bytes("a.txt", content, header=False, field=1).texts == texts
    assert read_bytes("a.csv", 'a b\n"c, d"\ne\n', header=False).texts == ["a b", "c, d", "e"]


def test_rows_that_quotes_glue_together_get_a_warning_whose_advice_works():
    save("a.tsv", GLUED)
    recipe = {"vocab_size": 256, "corpus": {"path": "a.tsv"}}
    (warning,) = tok_train.train(recipe).warnings
    assert "a.tsv: lines 2 to 4" in warning and "`quoting: false`" in warning
    assert tok_train.check(recipe).warnings == [warning]
    plain, quoted = read("a.tsv", quoting=False), read("a.tsv", quoting=True)
    assert (plain.stats.documents, plain.stats.bytes, plain.stats.warnings) == (4, 39, [])
    assert (quoted.stats.documents, quoted.stats.warnings) == (2, [])


def test_a_quoted_cell_of_several_lines_gets_no_warning():
    found = read_bytes("a.tsv", 'id\ttext\n1\t"one\ntwo"\n')
    assert (found.texts, found.stats.warnings) == (["one\ntwo"], [])


def test_the_hint_for_a_lone_quote_works():
    with pytest.raises(TokTrainError, match="`quoting: false`"):
        read_bytes("a.csv", 'id,text\n1,"a" b\n2,"c"\n')
    assert read("a.csv", quoting=False).texts == ['"a" b', '"c"']


@pytest.mark.parametrize("first", ["Content Type,Content\n", ""])
def test_a_row_under_a_full_row_is_no_header(first):
    rows = "image,a photo of the harbour at dawn\ntext,the river runs past the mill\n" * 20
    with pytest.raises(TokTrainError, match="Content" if first else "no header row"):
        read_bytes("a.csv", first + rows)


@pytest.mark.parametrize(
    "rows",
    [
        "\nimage,harbour\n\ntext,river\n\ncode,loop\n",
        "\nimage,harbour\ntext,river\ntext,mill\n",
        "\ntext,the river runs past the old mill.\nimage,harbour\n",
    ],
)
def test_empty_lines_make_no_header_of_a_labelled_row(rows):
    with pytest.raises(TokTrainError, match="'Content Type', 'Content'"):
        read_bytes("a.csv", "Content Type,Content\n" + rows)
