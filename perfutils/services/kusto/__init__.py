"""Azure Data Explorer (Kusto): queries that are whole or fail, and uploads that are confirmed."""

from typing import Any

import pandas as pd

from perfutils.services.kusto.address import parse_location
from perfutils.services.kusto.database import Database

__all__ = ["query_kusto"]


def query_kusto(location: str, query: str, /, **parameters: Any) -> pd.DataFrame:
    """Run your own KQL on the database at `kusto://HOST/DATABASE`, and return its answer.

    Each keyword becomes a name that the query can use. Its value (text, number, bool, datetime, or a list of texts)
    travels apart from the query, so it needs no quoting. Give it a name that no column has, as a column wins:

        query_kusto("kusto://lab.kusto.windows.net/perf", "Phones | where Model == model", model="phi-3")

    Times come back in UTC and integers exactly. An answer that the service cut short is an error, never a short
    table. The variable PERFUTILS_KUSTO_AUTH says how to sign in; by default, as the user of `az login`.
    """
    return Database(parse_location(location)).query(query, parameters)
