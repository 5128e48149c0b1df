from importlib import import_module
from pathlib import Path
from typing import Any


def __getattr__(name: str) -> Any:
    here = Path(__file__).parent
    for path in sorted([*here.glob("[a-z]*.py"), *here.glob("*/__init__.py")]):
        if f'"{name}"' in path.read_text(encoding="utf-8"):
            module = import_module(f"{__name__}.{path.stem if path.parent == here else path.parent.name}")
            if name in getattr(module, "__all__", ()):
                return getattr(module, name)
    raise AttributeError(name)
