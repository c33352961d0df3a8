import re
import shlex
import shutil
from pathlib import Path

from helpers.how_to import follow
from helpers.training import ROOT


def test_it_works_as_written_and_leads_to_a_choice(cli):
    shutil.copytree(ROOT / "corpora", "corpora")
    outputs, _ = follow("guides/choose.md", cli, {"yaml": "choose.yaml"})
    assert "\nChoose " in outputs["sweep"] and "it misses worst_language" in outputs["sweep"]
    assert "<h2>Choose " in Path("report.html").read_text(encoding="utf-8")
    assert cli(*shlex.split(outputs["sweep"].splitlines()[-1])[1:], "-o", "chosen").status == 0
    assert cli("audit", "chosen", "--recipe", "choose.yaml").status == 0

    guide = (ROOT / "docs/guides/choose.md").read_text(encoding="utf-8")
    questions = re.findall(r"\| `(--vary .*?)` \|", guide)
    assert len(questions) == 3
    for number, flags in enumerate(questions):
        assert cli("sweep", "choose.yaml", *flags.split(), "-o", number).status == 0
