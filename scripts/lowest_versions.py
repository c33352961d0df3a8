"""Prints the lowest version that pyproject.toml allows of each library, as pip's requirements."""

import re
import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
for requirement in project["dependencies"]:
    print(re.sub(r">=([\d.]+)(,<[\d.]+)?", r"==\1", requirement))
