"""Tables without a header, and tables without quoting."""

import csv
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from helpers.corpora import read, read_bytes, save, small_sizes
from tok_train.corpus.parsing import columns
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


def test_rows_that_quotes_glue_together_are_refused_with_advice_that_works():
    save("a.tsv", GLUED)
    with pytest.raises(TokTrainError, match=r"a\.tsv, line 2: quotes enclose 3 lines.*`quoting: f"):
        read("a.tsv", on_error="skip")
    plain, quoted = read("a.tsv", quoting=False), read("a.tsv", quoting=True)
    assert (plain.stats.documents, plain.stats.bytes, plain.stats.warnings) == (4, 39, [])
    assert (quoted.stats.documents, quoted.stats.warnings) == (2, [])


def test_a_quoted_cell_of_several_lines_is_one_text():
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


CELLS = st.text(st.sampled_from('ab水 ,\t"\n\r'), max_size=8)


@settings(max_examples=150)
@given(
    st.lists(st.tuples(CELLS, CELLS), max_size=12),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from([["text"], ["text", "id"]]),
    st.integers(1, 60),
)
def test_what_csv_writes_is_read_back_in_blocks_of_any_size(rows, quoting, field, batch):
    text = io.StringIO()
    csv.writer(text, quoting=quoting).writerows([("id", "text"), *rows])
    kept = [row[::-1][: len(field)] for row in rows if "".join(row).strip()]
    with small_sizes(piece=999, batch=batch):
        found = read_bytes("a.csv", text.getvalue(), field=field, delimiter=",")
    assert found.texts == [cell for row in kept for cell in row if cell]
    assert found.stats.documents == len(kept) * len(field)


def test_pyarrow_reads_regular_rows_and_python_names_the_line_of_a_fault(monkeypatch):
    blocks, by_pyarrow = [], columns.table_texts
    monkeypatch.setattr(
        columns, "table_texts", lambda *given: blocks.append(by_pyarrow(*given)) or blocks[-1]
    )
    rows = "id,text\r" + '1,"a ""b""\rc"\r' * 50
    with small_sizes(piece=999, batch=100):
        assert read_bytes("a.csv", rows).texts == ['a "b"\rc'] * 50
        assert sum(len(block.ends) for block in blocks) > 45
        with pytest.raises(TokTrainError, match="line 102: a quoted field is not closed"):
            read_bytes("a.csv", rows + '2,"a" b\r' + rows)
