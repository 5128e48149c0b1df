"""Runs as points for Prometheus: series JSON, OpenMetrics for a backfill, and a push."""
