"""The folders of each release still verify, take edits and rebuild."""

import shutil
from pathlib import Path

import pytest

import tok_train
from helpers.toy_tokenizers import change
from helpers.training import ROOT


def stored(release):
    return shutil.copytree(ROOT / f"tests/stored/folder-{release}", Path("old"))


@pytest.mark.parametrize("release", ["0.2.0", "0.3.0"])
def test_its_faults_count_as_allowed_and_its_defaults_come_back(cli, release):
    """Both have NFC with tiktoken, a `limit`, a template that needs a stop token, and edits."""
    findings = tok_train.verify(stored(release))
    assert findings.ok and "cannot apply the normalizer" in " ".join(findings.warnings)
    tok_train.reserve("old", "new", pattern="<y{i}>", count=1)
    assert tok_train.verify("new").ok
    same = tok_train.rebuild("old", recipe_dir=ROOT).same
    assert {"tokenizer.json", "tokenizer_config.json", "tokenizer.tiktoken"} <= set(same)


def test_rebuild_names_the_release_if_the_result_differs(cli):
    def as_if_corrected(manifest):
        manifest["versions"]["tok-train"] = "0.1.9"
        manifest["recipe"]["normalizer"] = []

    change(stored("0.2.0") / "manifest.json", as_if_corrected)
    result = tok_train.rebuild("old", recipe_dir=ROOT)
    assert not result.ok and "tok-train 0.1.9 made this folder" in result.differences[-1]
