"""Damage files at random. Each must be read rightly or refused: no other exception, no crash and no lost row."""

import argparse
import io
import json
import tempfile
import time
import traceback
import warnings
import zipfile
from collections import Counter
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import logged_bandits as lb
from benchmarks.running import print_table
from benchmarks.vw_parser import agrees_with_vw, random_dsjson, random_vw_line

FIXTURES = Path(__file__).parents[1] / "tests/formats/1"
PIECES = [
    *'"",,;\t| \n\n\r:\'\\{}[]-.e019%/',
    "\0",
    "é",
    "\ufeff",
    "NA",
    "1e999",
    "null",
    "Total",
    "\\ud800",
    "31/01/55",
]
VALUES = [None, True, -1, 0, 1, 2, 99, 10**30, 0.5, -1e308, "", "a", [], [0], [None], {}, {"array": "arrays/0.npy"}]
Trial = Callable[[np.random.Generator, Path], bool]  # Whether what was read is right.


def damaged(text: str, rng: np.random.Generator) -> str:
    start = int(rng.integers(len(text) + 1))
    return (
        text[:start]
        + "".join(PIECES[at] for at in rng.integers(len(PIECES), size=rng.integers(3)))
        + text[start + rng.integers(3) :]
    )


def table_trial(form: str, rng: np.random.Generator, folder: Path) -> bool:
    """Up to three rows are damaged. All the others must come back as they were."""
    rows = int(rng.choice([40, 260]))
    columns = {
        "key": np.arange(rows) + 1000.5,
        "note": rng.choice(["fine", "ok then", "Paris, TX"][: rng.integers(2, 4)], rows),
        "day": "2024-01-31",
        "action": rng.choice(["a", "b"], rows),
        "y": rng.integers(100, size=rows),
    }
    table = pd.DataFrame(columns)[rng.permutation(list(columns))]
    if form == "csv":
        lines = table.to_csv(index=False, sep=str(rng.choice([",", ";", "\t"]))).splitlines()
    else:
        lines = ["", *table.to_json(orient="records", lines=True).splitlines()]
    hit = rng.integers(rows, size=rng.integers(1, 4))
    for row in hit:
        lines[row + 1] = damaged(lines[row + 1], rng)
    (path := folder / f"log.{form}").write_text("\n".join(lines) + "\n", newline="")
    lb.read_log(path, action="action", outcome="y")
    read = lb.read_table(path)
    found = set(
        zip(pd.to_numeric(read.key, errors="coerce"), read.action, pd.to_numeric(read.y, errors="coerce"), strict=True)
    )
    return found >= set(table.drop(index=hit)[["key", "action", "y"]].itertuples(index=False, name=None))


def event_trial(form: str, rng: np.random.Generator, folder: Path) -> bool:
    line = damaged((random_vw_line if form == "vw" else random_dsjson)(rng), rng)
    others = "1:1:0.5 | a\n2:0:0.5 | b\n" if form == "vw" else "".join(random_dsjson(rng) + "\n" for _ in range(3))
    (path := folder / "log.txt").write_text(others + line + "\n", newline="")
    lb.read_log(path, format=form)
    # Its parser is given one line, and crashes on some JSON that is no event.
    return form != "vw" or not line.replace("\t", " ").isprintable() or agrees_with_vw(line, form) is not False


@cache
def _models() -> list[tuple[dict[str, bytes], np.ndarray | None]]:
    """Each fixture as released, without a checksum; and as saved today, with its probabilities."""
    from logged_bandits.storage.model_file import write_model

    def members(file: Any) -> dict[str, bytes]:
        with zipfile.ZipFile(file) as archive:
            return {name: archive.read(name) for name in archive.namelist()}

    found: list[tuple[dict[str, bytes], np.ndarray | None]] = []
    for path in sorted(FIXTURES.glob("*.zip")):
        write_model(policy := lb.load(path), again := io.BytesIO())
        found += [(members(path), None), (members(again), policy.probabilities(_cases()))]
    return found


@cache
def _cases() -> pd.DataFrame:
    return lb.read_table(FIXTURES / "cases.csv")


def model_trial(part: str, rng: np.random.Generator, folder: Path) -> bool:
    models = [model for model in _models() if any(name.startswith(part) for name in model[0])]
    members, expected = models[rng.integers(len(models))]
    name = str(rng.choice([name for name in members if name.startswith(part)]))
    if part == "model.json":
        content = json.dumps(_with_one_value_changed(json.loads(members[name]), rng)).encode()
    elif part == "texts":
        content = damaged(members[name].decode(), rng).encode()[: rng.integers(30_000) if rng.random() < 0.1 else None]
    else:
        content = damaged(members[name].decode("latin-1"), rng).encode("latin-1", "replace")
    with zipfile.ZipFile(folder / "model.zip", "w") as archive:
        for member, original in members.items():
            archive.writestr(member, content if member == name else original)
    policy = lb.load(folder)
    probabilities = policy.probabilities(_cases())
    policy.predict(_cases())
    # Without a checksum, a changed threshold is just another model.
    return np.isfinite(probabilities).all() if expected is None else np.array_equal(probabilities, expected)


def _with_one_value_changed(manifest: Any, rng: np.random.Generator) -> Any:
    places = []
    unvisited = [manifest]
    while unvisited:
        node = unvisited.pop()
        keys = list(node) if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ()
        places += [(node, key) for key in keys]
        unvisited += [node[key] for key in keys]
    (node, key), (other, other_key) = (places[at] for at in rng.integers(len(places), size=2))
    way = rng.random()
    if way < 0.15:
        del node[key]
    else:
        node[key] = json.loads(json.dumps(other[other_key])) if way < 0.4 else VALUES[rng.integers(len(VALUES))]
    return manifest


TRIALS: dict[str, Trial] = {
    "CSV": partial(table_trial, "csv"),
    "JSON Lines": partial(table_trial, "jsonl"),
    "VW text": partial(event_trial, "vw"),
    "DSJSON": partial(event_trial, "dsjson"),
    "model.json": partial(model_trial, "model.json"),
    "LightGBM text": partial(model_trial, "texts"),
    "A model's arrays": partial(model_trial, "arrays"),
}


def outcome_of(name: str, seed: int, folder: Path) -> str:
    try:
        if TRIALS[name](np.random.default_rng(seed), folder):
            return "read"
        print(f"{name}, seed {seed}: a wrong reading")
    except lb.InputError:
        return "refused"
    except Exception:
        print(f"{name}, seed {seed}: {traceback.format_exc(limit=-2)}")
    return "failed"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=120, help="for each kind of file")
    parser.add_argument("--only", nargs="+", choices=TRIALS, default=list(TRIALS))
    parser.add_argument("--first-seed", type=int, default=0)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for name in options.only:
            counts: Counter[str] = Counter()
            end = time.monotonic() + options.seconds
            while time.monotonic() < end:
                counts[outcome_of(name, options.first_seed + counts.total(), Path(folder))] += 1
            rows.append([name, *(f"{counts[key]:,}" for key in ("read", "refused", "failed"))])
    print_table(["Damaged", "Read", "Refused", "Misread or crashed"], rows)


if __name__ == "__main__":
    main()
