"""Files that `tokenizers` 1.0 saved. scripts/check_tokenizers_1.py tries 1.0 itself."""

import json
from pathlib import Path

import pytest
from tokenizers import Tokenizer

import tok_train
from tok_train.tokenizer.hard_texts import HARD_TEXTS
from tok_train.tokenizer.parsing import parse_tokenizer

SAVED = Path(__file__).with_name("saved")
OLD, NEW = SAVED / "tokenizers-0.23.json", SAVED / "tokenizers-1.0.json"
MARKING = {"type": "Metaspace", "replacement": "▁", "whitespace_match": "only_space"}
AT_MARKS = {"type": "Split", "pattern": {"String": "▁"}, "behavior": "MergedWithNext"}


def parsed(**changes):
    document = json.loads(NEW.read_bytes()) | changes
    return parse_tokenizer(json.dumps(document).encode(), "new.json")


def test_it_is_the_same_tokenizer_and_is_written_in_the_old_layout(tmp_path):
    assert tok_train.diff(OLD, NEW).same
    tok_train.reserve(NEW, tmp_path / "out", pattern="<{i}>", count=1)
    written, old = (Tokenizer.from_file(str(one)) for one in (tmp_path / "out/tokenizer.json", OLD))
    assert all(written.encode(text).ids == old.encode(text).ids for text in HARD_TEXTS)


@pytest.mark.parametrize("scheme", ["always", "first", "never"])
@pytest.mark.parametrize("splits", [True, False])
def test_metaspace_comes_back_as_one_step(scheme, splits):
    marking = MARKING | {"prepend": scheme}
    tokenizer = parsed(piece_normalizer=marking, pre_tokenizer=AT_MARKS if splits else None)
    step = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": scheme, "split": splits}
    assert tokenizer.pre_tokenizers[0] == step


def test_a_template_of_ids_gets_its_tokens():
    single = [{"ids": [1]}, {"seq": "A"}, {"ids": [2, 2]}]
    step = {"type": "TemplateProcessing", "single": single, "pair": [*single, {"seq": "B"}]}
    assert parsed(post_processor=step).framed(is_pair=True) == [1, None, 2, 2, None]


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"piece_normalizer": {"type": "Other"}}, "piece_normalizer"),
        ({"added_tokens": [{"id": 0, "content": "<|pad|>", "control": True}]}, "`control`"),
        ({"later": 1}, "'later'"),
        (
            {"pre_tokenizer": AT_MARKS | {"pattern": {"Regex": {"pattern": "a", "syntax": "re2"}}}},
            "syntax re2",
        ),
    ],
)
def test_what_the_old_layout_cannot_express_is_named(changes, named):
    with pytest.raises(tok_train.TokTrainError, match=f"cannot express .*{named}"):
        parsed(**changes)


def test_a_folder_that_transformers_cannot_read_fails_verify_and_import_repairs_it(cli):
    Path("new").mkdir()
    Path("new/tokenizer.json").write_bytes(NEW.read_bytes())
    Path("new/tokenizer_config.json").write_text('{"tokenizer_class": "PreTrainedTokenizerFast"}')
    assert "tok-train import" in " ".join(tok_train.verify("new").errors)
    assert cli("import", "new", "-o", "old").status == 0
    assert tok_train.verify("old").ok
    assert tok_train.diff("old", OLD).same
