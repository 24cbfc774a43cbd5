"""Small or odd files that could cost far more than their job: is each answered or refused quickly, in 2 GB?"""

import argparse
import gzip
import json
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from benchmarks.running import Cost, measure_cli, print_table

MEMORY_CAP = 2 * 2**30
WEIGHTING = ("--propensity", "0.5", "--always", "b", "--estimator", "ips")


def small_log(rows: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    return pd.DataFrame({"x": rng.normal(size=rows), "action": rng.choice(["a", "b"], rows), "y": rng.random(rows)})


def long_text(folder: Path, *, repeated: bool, rows: int = 20_000) -> Path:
    """600 MB of notes, which Parquet keeps in a dictionary or compresses."""
    width = 600_000_000 // rows
    table = pa.Table.from_pandas(small_log(rows))
    notes = pa.array(f"{row % 3 if repeated else row:08}".ljust(width, "x") for row in range(rows))
    path = folder / "log.parquet"
    pyarrow.parquet.write_table(table.append_column("notes", notes), path, compression="zstd", use_dictionary=repeated)
    return path


def gzipped_text(folder: Path) -> Path:
    small_log(20_000).assign(notes="x" * 30_000).to_csv(folder / "log.csv.gz", index=False)
    return folder / "log.csv.gz"


def clusters(folder: Path, *, count: int, named: bool = False) -> Path:
    rows = count * 5 // 2
    person = np.random.default_rng(1).permutation(rows) % count
    small_log(rows).assign(person=np.char.add("p", person.astype(str)) if named else person).to_parquet(
        folder / "log.parquet"
    )
    return folder / "log.parquet"


def sparse_keys(folder: Path, *, keys: int) -> Path:
    records = small_log(15_000).to_dict("records")
    lines = (json.dumps(record | {f"k{row % keys}": 1}) + "\n" for row, record in enumerate(records))
    (folder / "log.jsonl").write_text("".join(lines))
    return folder / "log.jsonl"


def far_cell(folder: Path, *, cell: str) -> Path:
    small_log(400).to_excel(folder / "log.xlsx", index=False)
    book = openpyxl.load_workbook(folder / "log.xlsx")
    book.active[cell] = " "
    book.save(folder / "log.xlsx")
    return folder / "log.xlsx"


def wide(folder: Path, *, columns: int, suffix: str) -> Path:
    values = np.random.default_rng(1).integers(100, size=(200, columns)) / 10
    table = pd.concat([small_log(200), pd.DataFrame(values).add_prefix("c")], axis=1)
    path = folder / f"log.{suffix}"
    table.to_csv(path, index=False) if suffix == "csv" else table.to_parquet(path)
    return path


def endless_line(folder: Path) -> Path:
    text = small_log(400).to_csv(index=False) + "0,a," + "1" * 600_000_000
    (folder / "log.csv.gz").write_bytes(gzip.compress(text.encode(), 1))
    return folder / "log.csv.gz"


Input = tuple[Callable[[Path], Path], tuple[str, ...]]  # How to write it, and the command with its options.
QUICK = ("learn", "--effort", "quick")
BY_PERSON = ("evaluate", *WEIGHTING, "--cluster", "person")
INPUTS: dict[str, Input] = {
    "Parquet, 600 MB of repeated text": (partial(long_text, repeated=True), QUICK),
    "Parquet, 600 MB of distinct text": (partial(long_text, repeated=False), QUICK),
    "The same, with the text ignored": (partial(long_text, repeated=False), (*QUICK, "--ignore", "notes")),
    "Gzipped CSV, 600 MB of text": (gzipped_text, ("evaluate", *WEIGHTING)),
    "A line of 600 MB": (endless_line, QUICK),
    "5 million rows in 2 million clusters": (partial(clusters, count=2_000_000), BY_PERSON),
    "The same, named by text": (partial(clusters, count=2_000_000, named=True), BY_PERSON),
    "JSON Lines, 15,000 sparse keys": (partial(sparse_keys, keys=15_000), QUICK),
    "The same, with one feature named": (partial(sparse_keys, keys=15_000), (*QUICK, "--features", "x")),
    "Workbook, a space in Z1048576": (partial(far_cell, cell="Z1048576"), QUICK),
    "Workbook, a space in XFD1048576": (partial(far_cell, cell="XFD1048576"), QUICK),
    "Workbook, a space in I1048576": (partial(far_cell, cell="I1048576"), QUICK),
    "CSV, 50,000 columns": (partial(wide, columns=50_000, suffix="csv"), QUICK),
    "Parquet, 50,000 columns": (partial(wide, columns=50_000, suffix="parquet"), QUICK),
    "CSV, 50,000 columns, one feature named": (
        partial(wide, columns=50_000, suffix="csv"),
        (*QUICK, "--features", "x"),
    ),
}
ONE_FEATURE = ("evaluate", *WEIGHTING, "--features", "x")
GROWTH: dict[str, tuple[int, Callable[[int], Input]]] = {
    "Clusters": (200_000, lambda size: (partial(clusters, count=size), BY_PERSON)),
    "Clusters named by text": (200_000, lambda size: (partial(clusters, count=size, named=True), BY_PERSON)),
    "Keys, one a feature": (1500, lambda size: (partial(sparse_keys, keys=size), ONE_FEATURE)),
    "Keys, all features": (200, lambda size: (partial(sparse_keys, keys=size), ("evaluate", *WEIGHTING))),
    "Columns, one a feature": (5000, lambda size: (partial(wide, columns=size, suffix="csv"), ONE_FEATURE)),
    "Columns, all features": (400, lambda size: (partial(wide, columns=size, suffix="csv"), ("evaluate", *WEIGHTING))),
}


def cost_of(given: Input) -> tuple[Cost, float]:
    """With the file's megabytes."""
    write, (command, *options) = given
    with tempfile.TemporaryDirectory() as folder:
        path = write(Path(folder))
        arguments = (command, path, "--action", "action", "--outcome", "y", *options)
        return measure_cli(*arguments, may_refuse=True, memory_cap=MEMORY_CAP), path.stat().st_size / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="run the inputs whose names hold this text")
    only = parser.parse_args().only

    def row(name: str) -> list[object]:
        cost, size = cost_of(INPUTS[name])
        return [
            name,
            f"{size:.2f}",
            "answered" if cost.output else "refused",
            f"{cost.seconds:.1f}",
            int(cost.megabytes),
        ]

    def growth(name: str) -> list[object]:
        size, given = GROWTH[name]
        small, large = (cost_of(given(count))[0].seconds for count in (size, 10 * size))
        return [name, f"{size:,}", f"{small:.1f}", f"{large:.1f}", f"{large / small:.1f}"]

    print_table(["Input", "File, MB", "Result", "Seconds", "Peak MB"], (row(name) for name in INPUTS if only in name))
    header = ["What grows", "From", "Seconds", "At ten times that", "Ratio"]
    print_table(header, (growth(name) for name in GROWTH if only in name))


if __name__ == "__main__":
    main()
