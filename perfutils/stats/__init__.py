from importlib import import_module
from pathlib import Path
from typing import Any


def __getattr__(name: str) -> Any:
    for path in sorted(Path(__file__).parent.glob("[a-z]*.py")):
        if f'"{name}"' in path.read_text(encoding="utf-8"):
            module = import_module(f"{__name__}.{path.stem}")
            if name in getattr(module, "__all__", ()):
                return getattr(module, name)
    raise AttributeError(name)
