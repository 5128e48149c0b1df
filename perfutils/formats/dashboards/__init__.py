"""Rows for the tables behind existing Kusto dashboards. Cells stay text until `fit` knows their column's type."""
