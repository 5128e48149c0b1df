import os
import secrets

import pytest

from perfutils import open_store
from tests.services.kusto_rig import cluster  # noqa: F401
from tests.stores.contract import StoreContract


@pytest.fixture
def store(cluster):
    return open_store(cluster.location)


class TestOnLoopback(StoreContract):
    pass
