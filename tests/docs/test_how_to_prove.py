import shutil

from helpers.how_to import follow
from helpers.training import ROOT


def test_the_sample_is_rebuilt_as_written(cli):
    for folder in ("configs", "corpora"):
        shutil.copytree(ROOT / folder, folder)
    outputs, _ = follow("guides/provenance.md", cli, {})
    assert (
        outputs["rebuild"].replace("\\", "/").endswith("out/original follows from its manifest.\n")
    )
