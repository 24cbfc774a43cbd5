"""Benchmarks. Run one with `uv run python -m benchmarks.NAME`; each takes `--help`."""
