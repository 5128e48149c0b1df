import re
import tomllib
from pathlib import Path

import yaml

ROOT = Path(__file__).resolve().parents[1]


def test_conda_users_get_the_same_packages_with_the_same_floors():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    extras = [item for name in ("lab", "kusto", "bench") for item in project["optional-dependencies"][name]]
    *conda, pip = yaml.safe_load((ROOT / "environment.yml").read_text(encoding="utf-8"))["dependencies"]
    listed = {re.sub("-(base|core)>", ">", item).replace("_", "-") for item in conda + pip["pip"]}
    assert listed == {*project["dependencies"], *extras, f"python{project['requires-python']}", "pip", "--editable ."}
