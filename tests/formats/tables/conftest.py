import pytest

from perfutils import read_results


@pytest.fixture
def read(tmp_path, warnings_heard):
    """`read_results` of a file with this content."""

    def read(content, name="results.csv", **options):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_results(path, **options)

    return read
