"""Record what every command answers, to show that a change of the code changes no answer.

Record once with the earlier commit's `src` on PYTHONPATH and once without, on one machine, then compare the folders.
"""

import argparse
import base64
import contextlib
import io
import json
import re
import shlex
import sys
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.snapshot_cases import calls, cases_for, commands, write_logs
from logged_bandits.cli.main import main as run_command

TOLERANCE = 1e-9
_CSV_LINK = re.compile(r"data:text/csv;base64,([\w+/=]*)")


def record(folder: Path, only: str) -> None:
    folder.mkdir(parents=True)
    with contextlib.chdir(folder):
        write_logs()
        for name, command in commands().items():
            if re.search(only, name):
                _record_command(Path(name), command)
        for name, call in calls().items():
            if re.search(only, name):
                _record_call(Path(name), call())


def _record_command(out: Path, command: str) -> None:
    out.mkdir()
    printed = io.StringIO()
    with contextlib.redirect_stdout(printed), contextlib.redirect_stderr(printed):
        target = out / "predicted.parquet" if command.startswith("predict") else out
        status = run_command([*shlex.split(command.format(out=out)), "--out", str(target)])
        if (out / "model.zip").exists():
            run_command(["predict", str(out), *cases_for(out.name), "--out", str(out / "predicted.parquet")])
    if status != 2 * out.name.startswith("refused"):
        print(f"{out} ended with status {status}: {printed.getvalue()}")
    (out / "printed.txt").write_text(f"{printed.getvalue()}Status {status}\n")


def _record_call(out: Path, returned: Any) -> None:
    out.mkdir()
    content = returned.to_dict() if hasattr(returned, "to_dict") else returned
    (out / "returned.json").write_text(json.dumps(content, default=np.ndarray.tolist))


def compare(before: Path, after: Path) -> bool:
    """Print what differs in each case that `after` holds. Numbers may differ by the tolerance; text may not."""
    cases = sorted(case.name for case in after.iterdir() if case.is_dir())
    changed = numbers = 0
    largest = 0.0
    for case in cases:
        then, now = dict(_entries(before / case)), dict(_entries(after / case))
        gaps = {key: _gap(then[key], now[key]) if key in then and key in now else np.inf for key in then | now}
        differing = [key for key, gap in gaps.items() if gap > TOLERANCE]
        if differing:
            print(f"{case}: {len(differing)} entries differ, such as {', '.join(differing[:3])}")
        changed += bool(differing)
        numbers += sum(np.size(value) for value in now.values() if _is_float(value))
        largest = max(largest, *gaps.values())
    print(f"{changed} of {len(cases)} cases differ. Of {numbers:,} numbers, the largest gap is {largest:.1e}.")
    return bool(cases) and not changed


def _entries(case: Path) -> Iterator[tuple[str, Any]]:
    for path in sorted(case.iterdir()):
        if path.suffix in (".parquet", ".csv"):
            yield from _of_table(path.name, pd.read_parquet(path) if path.suffix == ".parquet" else pd.read_csv(path))
        elif path.suffix == ".zip":
            with zipfile.ZipFile(path) as archive:
                for name in archive.namelist():
                    yield from _decoded(f"{path.name}/{name}", archive.read(name))
        else:
            yield from _decoded(path.name, path.read_bytes())


def _decoded(name: str, content: bytes) -> Iterator[tuple[str, Any]]:
    if name.endswith(".json"):
        yield from _flattened(name, json.loads(content))
    elif name.endswith(".npy"):
        yield name, np.load(io.BytesIO(content))
    elif name.endswith(".html"):
        # A table that can be saved is in its link, with its numbers unrounded.
        for number, link in enumerate(_CSV_LINK.findall(content.decode())):
            yield from _of_table(f"{name}/table {number}", pd.read_csv(io.BytesIO(base64.b64decode(link))))
        yield from _flattened(name, [" ".join(part.split()) for part in _CSV_LINK.sub("", content.decode()).split("<")])
    else:
        yield name, content.decode()


def _of_table(name: str, table: pd.DataFrame) -> Iterator[tuple[str, Any]]:
    yield name, repr(list(table))
    for heading, column in table.items():
        yield f"{name}/{heading}", column.to_numpy() if column.dtype.kind == "f" else repr(column.tolist())


def _flattened(path: str, item: Any) -> Iterator[tuple[str, Any]]:
    if not isinstance(item, dict | list):
        yield path, item
        return
    keys = list(item) if isinstance(item, dict) else range(len(item))
    yield path, repr(keys)
    for key in keys:
        yield from _flattened(f"{path}/{key}", item[key])


def _is_float(value: Any) -> bool:
    return np.asarray(value).dtype.kind == "f"


def _gap(then: Any, now: Any) -> float:
    """Absolute, or relative above 1. It is infinite between unequal things that are no fractions."""
    if not (_is_float(then) and _is_float(now) and np.shape(then) == np.shape(now)):
        return 0.0 if type(then) is type(now) and np.array_equal(then, now) else np.inf
    same = (np.asarray(then) == now) | (np.isnan(then) & np.isnan(now))
    with np.errstate(invalid="ignore"):
        gaps = np.abs(np.subtract(then, now)) / np.maximum(np.abs(then), 1)
    return float(np.where(same, 0, np.nan_to_num(gaps, nan=np.inf, posinf=np.inf)).max(initial=0))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where to record; if it exists, it is only compared")
    parser.add_argument("--against", type=Path, help="an earlier recording")
    parser.add_argument("--only", default="", help="a pattern that a case's name must hold")
    options = parser.parse_args()
    if not options.folder.exists():
        record(options.folder, options.only)
    if options.against and not compare(options.against, options.folder):
        sys.exit(1)


if __name__ == "__main__":
    main()
