"""A notebook file, as much as can be known without running it or importing Jupyter."""

import glob
import json
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from perfutils import files
from perfutils.errors import InputError
from perfutils.runner.parameters import Parameter, read_parameters

_PACKAGE = Path(__file__).resolve().parents[1]
IN_CLONE = not (_PACKAGE / "notebooks").is_dir()
FOLDER = (_PACKAGE.parent if IN_CLONE else _PACKAGE) / "notebooks"


def bundled() -> dict[str, Path]:
    """The notebooks that are commands, by name."""
    return {path.stem: path for path in sorted(FOLDER.glob("[!.]*.ipynb"))}


def names_file(text: str, folder: Path) -> bool:
    """Whether `text` is the path or the pattern of something in `folder`."""
    return os.path.lexists(folder / text) or any(glob.iglob(text, root_dir=folder))  # noqa: PTH207 (it may hold ..)


@dataclass(frozen=True)
class Notebook:
    path: Path
    content: dict[str, Any]

    @classmethod
    def read(cls, path: files.Source) -> "Notebook":
        data = files.read_bytes(path)
        files.check_depth(data, path)
        try:
            content = json.loads(files.decode(data))
            for cell in content["cells"]:
                cell["source"] = "".join(cell["source"])
                cell["cell_type"], cell["metadata"].get("tags")
            language = content["metadata"].get("kernelspec", {}).get("language", "python")
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise InputError(f"{path}: is not a whole Jupyter notebook. Name an .ipynb file in format 4.") from error
        if str(language).lower() != "python":
            raise InputError(f"{path}: is written in {language}, and perfutils runs only Python notebooks.")
        return cls(files.locate(path), content)

    @property
    def name(self) -> str:
        return self.path.stem

    @property
    def parameters(self) -> list[Parameter]:
        cells = [cell for cell in self.content["cells"] if "parameters" in cell["metadata"].get("tags", ())]
        return read_parameters(cells[0]["source"], str(self.path)) if cells else []

    @property
    def working_folder(self) -> Path:
        """Where its relative paths start: beside it, as in JupyterLab, unless more of those in its code are here."""
        code = "\n".join(cell["source"] for cell in self.content["cells"] if cell["cell_type"] == "code")
        texts = {text for _, text in re.findall(r"""(["'])((?![/~])[^"'\n{]*\w[^"'\n{]*)(?=\1|{)""", code)}
        beside, here = (sum(names_file(text, folder) for text in texts) for folder in (self.path.parent, Path()))
        return self.path.parent if beside and beside >= here and self.path.parent.resolve() != Path.cwd() else Path()

    @property
    def title(self) -> str:
        """The first heading: the question that the notebook answers."""
        return next((text.removeprefix("# ") for text in self._opening if text.startswith("# ")), self.name)

    @property
    def summary(self) -> str:
        """The first paragraph."""
        return next((text for text in self._opening if not text.startswith("#")), "")

    @property
    def _opening(self) -> list[str]:
        text = next((cell["source"] for cell in self.content["cells"] if cell["cell_type"] == "markdown"), "")
        heading, _, rest = text.strip().partition("\n")
        return [" ".join(part.split()) for part in [heading, *rest.split("\n\n")] if part.strip()]
