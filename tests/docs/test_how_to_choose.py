import shutil
from pathlib import Path

import tok_train
from helpers.how_to import follow
from helpers.training import ROOT, read_json


def test_it_works_as_written_and_leads_to_a_fairer_tokenizer(cli):
    shutil.copytree(ROOT / "corpora", "corpora")
    Path("tests").mkdir()
    shutil.copy(ROOT / "tests/conftest.py", "tests")
    outputs, _ = follow("guides/choose.md", cli, {"yaml": "choose.yaml"})
    assert "worst" in outputs["sweep"] and "en tokens" in outputs["sweep"]
    assert "within 1%" in outputs["eval"]
    assert "95% interval" in Path("out/patterns.html").read_text(encoding="utf-8")
    assert read_json("out/chosen/manifest.json")["vocab_size"] == 700

    results = tok_train.evaluate(
        ["out/fairness/null", "out/chosen"], parallel="corpora/parallel/test"
    )
    plain, chosen = results.parallel.tokenizers.values()
    assert chosen.worst_to_best < plain.worst_to_best
