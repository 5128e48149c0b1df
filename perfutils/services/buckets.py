"""S3, Azure Blob Storage and Google Cloud Storage: their addresses, credentials and refusals. Contacts nothing."""

import os
import re

from perfutils.errors import InputError, ServiceError
from perfutils.services.redaction import redact

RETRIES = {"max_retries": "10", "retry_timeout": "60s"}  # For each request that is throttled or fails on its way.

_ADDRESS = re.compile(r"(?ai)((s3|az|gs)://[\w.-]+|(abfss)://[\w-]+(@[\w.-]+)?)(/[\w.=+-]+)*/?")
# Each way to sign in, as its variables. Given none, deltalake would ask the machine's metadata service.
_AZURE = [
    *("AZURE_STORAGE_ACCOUNT_KEY", "AZURE_STORAGE_ACCESS_KEY", "AZURE_STORAGE_SAS_TOKEN", "AZURE_STORAGE_SAS_KEY"),
    *("AZURE_STORAGE_TOKEN", "AZURE_CLIENT_ID AZURE_TENANT_ID AZURE_CLIENT_SECRET"),
    "AZURE_CLIENT_ID AZURE_TENANT_ID AZURE_FEDERATED_TOKEN_FILE",
]
_GOOGLE = ["GOOGLE_SERVICE_ACCOUNT_KEY", "GOOGLE_SERVICE_ACCOUNT", "GOOGLE_APPLICATION_CREDENTIALS"]
_SIGN_INS = {"s3": ["AWS_ACCESS_KEY_ID AWS_SECRET_ACCESS_KEY"], "az": _AZURE, "abfss": _AZURE, "gs": _GOOGLE}


def bucket_options(location: str) -> dict[str, str]:
    """deltalake's storage options for an address. It reads the other settings from the environment itself."""
    if not (address := _ADDRESS.fullmatch(location)):  # It is not repeated, since it may hold a credential.
        raise InputError(
            "a bucket's address is s3://BUCKET/PATH, az://CONTAINER/PATH, abfss://CONTAINER@HOST/PATH or "
            "gs://BUCKET/PATH, in letters, digits and _ . = + -. Credentials go in the environment."
        )
    scheme = (address[2] or address[3]).lower()
    options = RETRIES | _first_set(location, "credentials", _SIGN_INS[scheme])
    if scheme == "s3":
        os.environ["AWS_EC2_METADATA_DISABLED"] = "true"  # The AWS SDK's only switch. It would ask for a region.
        options["allow_http"] = "true"  # For an AWS_ENDPOINT_URL that says so. Amazon's own is HTTPS.
    elif scheme != "gs" and not address[4]:
        options |= _first_set(location, "account", ["AZURE_STORAGE_ACCOUNT_NAME"])
    return options


def _first_set(location: str, what: str, choices: list[str]) -> dict[str, str]:
    for names in choices:
        if all((values := {name: os.environ.get(name, "").strip() for name in names.split()}).values()):
            return values
    advice = ", or ".join(names.replace(" ", " and ") for names in choices)
    raise InputError(f"{location}: the environment has no {what} for it. Set {advice}.")


def diagnose(location: str, text: str) -> Exception | None:
    """Our error for one of deltalake's, if it is about a request and not about the table."""
    said = redact(re.sub(r"<(\w*(?:Request|StringToSign|Signature|Detail)\w*)>.*?</\1>", "", text))  # Echoed headers.
    if re.search("NoSuchBucket|ContainerNotFound", text):
        return InputError(f"{location}: there is no such bucket or container. Create it, or check the name.")
    if re.search(r"\b40[13] (Unauthorized|Forbidden)", text):
        return ServiceError(f"{location}: access denied ({said}). Check the credentials and their rights.")
    if re.search(r"Generic (S3|MicrosoftAzure|GCS) error", text):
        return ServiceError(f"{location}: a request failed ({said}). It is safe to try again.")
    return None
