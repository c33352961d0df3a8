"""Every command takes a corpus in the same forms, with the same options."""

import json
from pathlib import Path

import pytest

import tok_train
from helpers.corpora import as_jsonl, rows_of
from helpers.training import ENGLISH, VIETNAMESE, merges_of, write_recipe
from tok_train import RecipeError

RECIPE = {"vocab_size": 300}
BOTH = len((ENGLISH + VIETNAMESE).encode())


@pytest.fixture
def trained(cli):
    Path("data").mkdir()
    Path("data/en.txt").write_text(ENGLISH)
    Path("data/vi.txt").write_text(VIETNAMESE, encoding="utf-8")
    return tok_train.train(RECIPE, [ENGLISH, VIETNAMESE], "out")


FORMS = {
    "path": lambda: "data",
    "source": lambda: {"path": Path("data")},
    "texts": lambda: iter([ENGLISH, VIETNAMESE]),
    "sources": lambda: [{"path": "data/en.txt"}, {"texts": [VIETNAMESE]}],
    "by name": lambda: {"en": "data/en.txt", "vi": [VIETNAMESE]},
}


@pytest.mark.parametrize("form", FORMS)
def test_each_function_reads_each_form(trained, form):
    corpus = FORMS[form]
    assert merges_of(tok_train.train(RECIPE, corpus())) == merges_of(trained)
    counted = tok_train.count(RECIPE, "a.parquet", corpus=corpus())
    assert sum(source["bytes"] for source in counted.sources) == BOTH
    tokens = sum(len(trained.tokenizer.encode(text)) for text in (ENGLISH, VIETNAMESE))
    assert tok_train.evaluate(trained, corpus()).tokenizers["tokenizer"].overall.tokens == tokens
    assert tok_train.prune(trained, "pruned", corpus=corpus(), size=280).corpus_tokens == tokens
    assert (
        f"round trips of {BOTH:,} bytes of the corpus"
        in tok_train.verify(trained, corpus()).checked
    )
    expected = tok_train.audit(trained, [ENGLISH, VIETNAMESE]).scripts
    assert tok_train.audit(trained, corpus()).scripts == expected
    changes = tok_train.diff(trained, "pruned", corpus()).corpora
    assert sum(one.lines for one in changes.values()) == (ENGLISH + VIETNAMESE).count("\n")


COMMANDS = [
    ["eval", "out"],
    ["audit", "out"],
    ["verify", "out"],
    ["diff", "out", "out"],
    ["prune", "out", "-o", "pruned", "--force", "--size", 280],
]


@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command[0])
def test_a_recipe_gives_what_the_options_give(cli, trained, command):
    Path("data/a.jsonl").write_bytes(as_jsonl([{"title": "x", "body": ENGLISH}] * 2))
    keys = {"field": "body", "documents": "line", "limit": 1500}
    sources = [{"name": "a", "path": "a.jsonl", "max_repeats": 2}, {"name": "b", "path": "vi.txt"}]
    recipe = write_recipe("data/r.yaml", **RECIPE, corpus=[one | keys for one in sources])
    options = [word for key, value in keys.items() for word in (f"--{key}", value)]
    typed = cli(*command, "--corpus", "a=data/a.jsonl", "b=data/vi.txt", *options, "--json")
    taken = cli(*command, "--recipe", recipe, "--json")
    assert (typed.status, taken.status) == (0, 0), typed.err + taken.err
    assert typed.out.replace("data/", "") == taken.out
    assert "`max_repeats` is for training only" in taken.err
    assert "give it as --recipe" in cli(*command, "--corpus", recipe_as_yaml()).err


def recipe_as_yaml():
    Path("r.yaml").write_text("# Mine\nvocab_size: 300\n")
    return "r.yaml"


def test_sources_of_one_name_are_one_corpus(trained):
    sources = [{"name": "both", "path": f"data/{name}.txt"} for name in ("en", "vi")]
    corpora = tok_train.evaluate(trained, recipe=RECIPE | {"corpus": sources}).corpora
    assert {name: one.bytes for name, one in corpora.items()} == {"both": BOTH}


def test_names_that_are_alike_without_their_secrets_stay_apart(trained):
    corpora = {f"https://example.org/get?id={n}": [text] for n, text in enumerate(["a b", "c"])}
    assert [one.bytes for one in tok_train.evaluate(trained, corpora).corpora.values()] == [3, 1]


def test_a_key_for_training_is_never_ignored_silently(trained):
    source = {"path": "data", "max_repeats": 1}
    with pytest.raises(RecipeError, match="`max_repeats` is for training only"):
        tok_train.prune(trained, "pruned", corpus=source, size=280)
    with pytest.raises(RecipeError, match="`max_repeats` is for training only"):
        tok_train.audit(trained, source)


def test_a_corpus_with_an_equals_sign(cli, trained):
    Path("data").rename("lang=en")
    assert cli("verify", "out", "--corpus", "lang=*/en.txt").status == 0
    Path("a.jsonl").write_bytes(as_jsonl(rows_of(["a"])))
    assert list(
        json.loads(cli("diff", "out", "out", "--corpus", "path=a.jsonl", "--json").out)["corpora"]
    ) == ["path"]


def test_count_prints_json(cli, trained):
    recipe = write_recipe(**RECIPE, corpus="data")
    printed = json.loads(cli("count", recipe, "-o", "a.parquet", "--json").out)
    assert printed == tok_train.count(recipe, "a.parquet", force=True).to_dict()


def test_an_error_of_the_callers_iterator_reaches_the_caller(trained):
    def failing():
        yield "text"
        raise FileNotFoundError("mine")

    for call in (
        lambda: tok_train.train(RECIPE, failing()),
        lambda: tok_train.count(RECIPE, "a.parquet", corpus=failing()),
        lambda: tok_train.audit(trained, failing()),
    ):
        with pytest.raises(FileNotFoundError, match="mine"):
            call()


def test_check_gives_the_warnings_of_training(trained):
    corpus = [{"name": "all", "path": "data"}, {"name": "vi", "path": "data/vi.txt"}]
    warnings = tok_train.check(RECIPE | {"corpus": corpus}).warnings
    assert warnings == tok_train.train(RECIPE | {"corpus": corpus}).warnings
    assert "data/vi.txt is in the sources all and vi" in warnings[0]


def test_superwords_refuse_counts_that_python_gives(trained):
    tok_train.count(RECIPE, "a.parquet", corpus="data")
    with pytest.raises(RecipeError, match="`superwords` splits the text again"):
        tok_train.train(RECIPE | {"superwords": {"merges": 5}}, {"counts": "a.parquet"})
