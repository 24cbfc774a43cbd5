"""Each option once, and the pairs that are refused. Nothing heavy is imported here, so `--help` is instant."""
