import shutil

from tokenizers import Tokenizer

from helpers.how_to import follow
from helpers.training import ROOT, merges_of, read_json


def test_it_works_as_written_and_the_counts_give_the_direct_result(cli):
    for folder in ("configs", "corpora"):
        shutil.copytree(ROOT / folder, folder)
    outputs, _ = follow("guides/multilingual.md", cli, {"yaml": "out/parity.yaml"})
    assert outputs["verify"].endswith("0 errors, 0 warnings\n")
    assert "Devanagari" in outputs["audit"]

    assert cli("configs/multilingual.yaml", "-o", "direct").status == 0
    direct, parity, plain = (
        Tokenizer.from_file(f"{name}/tokenizer.json")
        for name in ("direct", "out/parity", "out/plain")
    )
    assert merges_of(direct) == merges_of(parity) != merges_of(plain)
    assert read_json("out/parity/manifest.json")["vocab_size"] == 896
