"""Keeping credentials out of the messages of other people's libraries and servers."""

import os
import re

_SECRET_VARIABLE = re.compile(r"(AWS|AZURE|GOOGLE|PERFUTILS)_\w*(KEY|KEY_ID|SECRET|TOKEN)")
_SIGNATURE = re.compile(r"(?i)(\b(?:sig|signature)(?:=|%3D)|\bBearer\s+)[^\s&'\"]+")
_JSON_WEB_TOKEN = re.compile(r"\beyJ[\w-]+\.[\w.-]+")


def redact(text: str) -> str:
    """Somebody else's message as one short line, with tokens, keys and signatures taken out."""
    secrets = {value.strip() for name, value in os.environ.items() if _SECRET_VARIABLE.fullmatch(name)} - {""}
    for secret in sorted(secrets, key=len, reverse=True):
        text = text.replace(secret, "***")
    text = " ".join(_JSON_WEB_TOKEN.sub("***", _SIGNATURE.sub(r"\1***", text)).split()).rstrip(".")
    return text if len(text) <= 400 else text[:400] + "…"
