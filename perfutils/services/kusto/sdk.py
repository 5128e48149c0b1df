"""Microsoft's two clients, each mended where it would report a failure as a success."""

from typing import IO, Any

from azure.kusto.data import KustoClient
from azure.kusto.data._models import WellKnownDataSet
from azure.kusto.data.exceptions import KustoBlobError, KustoMultiApiError, KustoServiceError
from azure.kusto.ingest import QueuedIngestClient

from perfutils.notes import warn
from perfutils.services.redaction import redact


class QueryClient(KustoClient):
    """Also reads an answer's last frame, which says whether it is whole, and which the SDK passes over."""

    @staticmethod
    def _kusto_parse_by_endpoint(endpoint: str, response_json: Any) -> Any:
        if isinstance(response_json, list):
            frames = {frame["FrameType"]: frame for frame in response_json}
            last = frames.get("DataSetCompletion", {})
            if last.get("OneApiErrors"):
                raise KustoMultiApiError([last])
            if last.get("HasErrors") or last.get("Cancelled") or ("DataSetHeader" in frames and not last):
                raise KustoServiceError("the answer is incomplete")
        answer = KustoClient._kusto_parse_by_endpoint(endpoint, response_json)
        # The SDK counts a warning, level 3, among the errors.
        levels = [
            row["Level"]
            for table in answer.tables
            if table.table_kind == WellKnownDataSet.QueryCompletionInformation and isinstance(response_json, list)
            for row in table
        ]
        if answer.errors_count and min(levels, default=0) < 3:
            raise KustoServiceError(" ".join(answer.get_exceptions()))
        for text in answer.get_exceptions():
            warn(f"Kusto warns: {redact(text)}")
        return answer


class IngestClient(QueuedIngestClient):
    """Rewinds the data for each container. After a refusal, the SDK alone sends the next one 0 bytes."""

    def prepare(self) -> None:
        """Ask where uploads go. The answer is kept, and asking sends no rows, so it is safe to repeat."""
        self._resource_manager.get_containers()
        self._resource_manager.get_authorization_context()

    def upload_blob(  # type: ignore[override]
        self, containers: list[Any], descriptor: Any, database: str, table: str, stream: IO[bytes], *options: Any
    ) -> Any:
        proxies, timeout, attempts = options
        failure: Exception = KustoServiceError("the cluster offers no storage to upload to")
        for container in containers[:attempts]:
            stream.seek(0)
            try:
                return super().upload_blob([container], descriptor, database, table, stream, proxies, timeout, 1)
            except KustoBlobError as error:
                failure = error.inner
        raise failure
