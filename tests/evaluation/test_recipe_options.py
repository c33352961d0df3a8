"""Options change neither a recipe's mixture nor which of its text is held out."""

import gzip
import json
from pathlib import Path

import pytest

import tok_train
from helpers.corpora import as_tar, save, sentences
from tok_train import RecipeError

LINES = sentences(30_000)


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def recipe_of(small="small.txt", **keys):
    save("large.txt", "".join(LINES[:27_000]))
    text = "".join(LINES[27_000:]).upper().encode()
    members = {f"{number}.txt": line for number, line in enumerate(text.splitlines(True))}
    packed = {"small.txt.gz": gzip.compress(text), "small.tgz": gzip.compress(as_tar(members))}
    save(small, packed.get(small, text))
    paths = {"large": "large.txt", "small": small}
    sources = [{"name": name, "path": path, "documents": "line"} for name, path in paths.items()]
    return {"vocab_size": 300, "holdout": 0.2, "corpus": sources} | keys


@pytest.mark.parametrize("small", ["small.txt", "small.txt.gz", "small.tgz"])
def test_a_limit_keeps_the_mixture(small):
    recipe = recipe_of(small)
    result = tok_train.train(recipe)
    whole, part = (tok_train.evaluate(result, recipe=recipe, limit=n) for n in (None, 5000))
    assert part.corpora["large"].bytes <= 5000 < whole.corpora["small"].bytes
    assert whole.corpora["small"].share == pytest.approx(0.1, abs=0.02)
    assert part.corpora["small"].share == pytest.approx(whole.corpora["small"].share, abs=0.001)


def test_pruning_under_a_limit_keeps_the_mixture_and_rebuilds():
    recipe = recipe_of()
    tok_train.train(recipe, output="out")
    tok_train.prune("out", "pruned", recipe=recipe, limit=20_000, size=280)
    (edit,) = json.loads(Path("pruned/manifest.json").read_bytes())["edits"]
    large, small = (one["weight"] for one in edit["prune"]["sources"])
    assert large / small == pytest.approx(9, rel=0.05)
    assert tok_train.rebuild("pruned").ok


def test_a_limit_equal_to_that_of_a_source_changes_nothing():
    recipe = recipe_of()
    for source, limit in zip(recipe["corpus"], (20_000, 60_000), strict=True):
        source["limit"] = limit
    result = tok_train.train(recipe)
    whole, part = (tok_train.evaluate(result, recipe=recipe, limit=n) for n in (None, 20_000))
    assert part.corpora == whole.corpora


def test_the_note_on_seen_text_follows_a_recipe_in_another_folder(capsys):
    save("project/texts/a.txt", "".join(LINES))
    source = "vocab_size: 300\ncorpus: {path: texts, documents: line}\n"
    save("project/all.yaml", source)
    save("project/most.yaml", source + "holdout: 0.1\n")
    tok_train.evaluate(tok_train.train("project/most.yaml"), recipe="project/most.yaml")
    assert "training has seen" not in capsys.readouterr().err
    tok_train.evaluate(tok_train.train("project/all.yaml"), recipe="project/most.yaml")
    assert "training has seen 'a.txt'" in capsys.readouterr().err
    save("project/file.yaml", source.replace("texts", "a.txt") + "holdout: 0.1\n")
    save("project/a.txt", "".join(LINES))
    tok_train.evaluate(tok_train.train("project/file.yaml"), {"a": "project/a.txt"})
    assert "training has seen 'a.txt'" in capsys.readouterr().err


def test_text_that_is_divided_otherwise_does_not_pass_for_held_out(capsys):
    by_line = recipe_of()
    whole = by_line | {"corpus": "large.txt"}
    result = tok_train.train(whole)
    with pytest.raises(RecipeError, match="must be read as training reads it"):
        tok_train.evaluate(result, recipe=whole, documents="line")
    tok_train.evaluate(result, recipe=by_line)
    assert "training has seen 'large.txt'" in capsys.readouterr().err


def test_counts_hold_out_only_what_they_held_out_when_counted(capsys):
    recipe = recipe_of()
    tok_train.count(recipe | {"holdout": None}, "all.parquet")
    tok_train.count(recipe, "most.parquet")
    with pytest.raises(RecipeError, match="these hold nothing out"):
        tok_train.train(recipe, {"counts": "all.parquet"})
    tok_train.evaluate(tok_train.train(recipe, {"counts": "most.parquet"}), recipe=recipe)
    assert "training has seen" not in capsys.readouterr().err
    seen = tok_train.train(recipe | {"holdout": None}, {"counts": "all.parquet"})
    tok_train.evaluate(seen, recipe=recipe)
    assert "training has seen 'large.txt', 'small.txt'" in capsys.readouterr().err


def test_a_setting_for_sources_that_are_replaced_is_refused():
    recipe, setting = recipe_of(), {"corpus.small.share": 0.9}
    with pytest.raises(RecipeError, match="--corpus replaces it"):
        tok_train.train(recipe, {"large": "large.txt", "small": "small.txt"}, set=setting)
    recipe["corpus"] = [{"name": "large"}, {"name": "small"}]
    result = tok_train.train(recipe, {"large": LINES, "small": LINES[:99]}, set=setting)
    assert result.manifest["sources"][1]["share"] == pytest.approx(0.9, abs=0.001)
