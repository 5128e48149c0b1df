"""What ExecuTorch's device lab measured: fetched from the PyTorch HUD, cleaned, and written in ExecuTorch's layouts."""

from perfutils.sources.hud.dataset import Dataset, select_tables, take_tables
from perfutils.sources.hud.reply import Reply, fetch_reply
from perfutils.sources.hud.selection import filter_tables, list_tables, match_pools

__all__ = [
    "Dataset",
    "Reply",
    "fetch_reply",
    "filter_tables",
    "list_tables",
    "match_pools",
    "select_tables",
    "take_tables",
]
