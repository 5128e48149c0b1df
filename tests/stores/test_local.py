import pytest

from perfutils import open_store
from perfutils.stores import local, local_files
from tests.stores.contract import StoreContract


@pytest.fixture
def store(tmp_path):
    return open_store(tmp_path / "history")


@pytest.fixture
def tiny_parts(monkeypatch):
    """Sizes at which a few rows span row groups, files and parts, and set off compaction."""
    monkeypatch.setattr(local, "PART_ROWS", 50)
    monkeypatch.setattr(local, "LOOSE_FILES", 2)
    monkeypatch.setattr(local_files, "GROUP_ROWS", 8)


class TestContract(StoreContract):
    pass


@pytest.mark.usefixtures("tiny_parts")
class TestContractWithTinyParts(StoreContract):
    pass
