"""What ExecuTorch's device lab measured: fetched from the PyTorch HUD, cleaned, and written in ExecuTorch's layouts."""

from perfutils.datasets.dataset import Dataset, select_tables
from perfutils.datasets.reply import Reply, fetch_reply

__all__ = ["Dataset", "Reply", "fetch_reply", "select_tables"]
