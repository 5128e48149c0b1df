"""The text of the `tags` and `context` columns: a JSON object with sorted keys, or "" when it is empty."""

import json
from collections.abc import Mapping
from typing import Any

_encode = json.JSONEncoder(sort_keys=True, ensure_ascii=False, default=str).encode

# Keys of `context` that say what a run lacks.
BLANK = "left_blank"  # The metrics whose cells were empty, with spaces between.
CUT_SHORT = "cut_short"  # Its file was damaged or incomplete.


def as_text(value: Any) -> str:
    """A label as text, the same whether a file held 8, 8.0 or "8". None and NaN are ""."""
    if isinstance(value, str):
        return value
    if isinstance(value, bool):
        return "true" if value else "false"
    if value is None or (isinstance(value, float) and value != value):
        return ""
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e16:
        return str(int(value))
    return _encode(value) if isinstance(value, dict | list) else str(value)


def encode_tags(tags: Mapping[str, Any]) -> str:
    """A mapping as the text of a `tags` or `context` cell. Values become text, and empty ones are left out."""
    if not tags:
        return ""
    known = {str(key): text for key, value in tags.items() if (text := as_text(value))}
    return _encode(known) if known else ""


def decode_tags(text: str) -> dict[str, str]:
    """The mapping that a `tags` or `context` cell holds. Text that is no JSON object is its own "text" entry."""
    parsed = _parse(text)
    return {"text": text} if parsed is None else {key: as_text(value) for key, value in parsed.items()}


def tidy_tags(text: str) -> str:
    """`text` as it is when it is a JSON object with sorted keys, else rewritten as one."""
    parsed = _parse(text)
    return text if parsed and list(parsed) == sorted(parsed) else encode_tags(decode_tags(text))


def _parse(text: str) -> dict[str, Any] | None:
    try:
        parsed = json.loads(text or "{}")
    except (ValueError, RecursionError):
        return None
    return parsed if isinstance(parsed, dict) else None
