"""Runs a notebook with papermill, and turns the executed notebook into a report."""
