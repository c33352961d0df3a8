import shutil

from helpers.how_to import follow
from helpers.training import ROOT


def test_the_tutorial_works_as_written(cli):
    shutil.copytree(ROOT / "corpora", "corpora")
    outputs, names = follow("tutorial.md", cli, {"yaml": "my.yaml"})
    assert outputs["verify"].endswith("transformers\n0 errors, 0 warnings\n")
    assert len(names["tokenizer"]) == 500
