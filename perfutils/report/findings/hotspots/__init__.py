"""The rules of `hotspots`. Each takes a `Profile` and its thresholds, and gives a list of findings."""

from perfutils.report.findings.hotspots import devices, model, nodes, runs

__all__ = ["devices", "model", "nodes", "runs"]
