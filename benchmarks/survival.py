"""A time to an event, beside grf: real data sets, and each case's effect in grf's own simulations."""

import argparse
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import logged_bandits as lb
from benchmarks.running import print_table

_GRF = """
library(grf)
files <- commandArgs(TRUE)
train <- read.csv(files[1]); test <- read.csv(files[2]); x <- grep("^x", names(train))
start <- proc.time()
forest <- causal_survival_forest(train[x], train$time, train$action, train$event, horizon = train$horizon[1], seed = 1)
effect <- predict(forest, test[x])$predictions
cat(sqrt(mean((effect - test$truth)^2)), (proc.time() - start)[["elapsed"]])
"""
_BREAST = {"action": "hormon", "outcome": "rfstime", "features": "age,meno,size,grade,nodes,pgr,er", "horizon": 1825}
_BASELINE = "age,wtkg,hemo,homo,drugs,karnof,oprior,z30,preanti,race,gender,str2,strat,symptom,cd40,cd80"
# The effect on the days free of the event and on its risk, with standard errors: grf's or, for PBC, Aalen-Johansen's.
REFERENCES = {
    "ACTG175": ((81.8, 12.2), (-0.178, 0.027)),
    "Rotterdam": ((170.2, 39.9), (-0.112, 0.037)),
    "GBSG": ((155.7, 47.2), (-0.169, 0.048)),
    "PBC": ((46.4, 58.0), (0.002, 0.053)),
}


def real_log(name: str, data: Path, measure: str) -> tuple[lb.Log, str]:
    """With the control's label. The treated have a 1."""
    roles: dict[str, Any]
    if name == "ACTG175":
        table = pd.read_csv(data / "actg175/ACTG175.txt.gz", sep=" ").query("arms <= 1")
        roles = {"action": "arms", "outcome": "days", "event": "cens", "features": _BASELINE, "horizon": 900}
    elif name == "Rotterdam":
        table = pd.read_parquet(data / "survival/rotterdam.parquet").query("nodes > 0")
        roles = _BREAST | {"event": "rfs"}
    elif name == "GBSG":
        table = pd.read_parquet(data / "survival/gbsg.parquet")
        roles = _BREAST | {"event": "status"}
    else:
        table = pd.read_parquet(data / "survival/pbc.parquet")
        roles = {"action": "trt", "outcome": "time", "event": "status", "success": 2, "ignore": "id", "horizon": 1825}
    return lb.read_log(table, **roles, measure=measure), "2" if name == "PBC" else "0"


def real_row(name: str, data: Path) -> list[str]:
    cells = [name]
    for measure, sign, digits, reference in zip(("time", "survival"), (1, -1), (1, 3), REFERENCES[name], strict=True):
        log, control = real_log(name, data, measure)
        effect = lb.estimate_effects(log, reference=control, method="s", quiet=True).average_effects["1"]
        cells += [
            f"{one:.{digits}f} ({error:.{digits}f})"
            for one, error in [(sign * effect.value, effect.std_error), reference]
        ]
    return cells


def ours(train: pd.DataFrame, test: pd.DataFrame) -> tuple[float, float]:
    """The root mean squared error on the test rows, and the seconds of all that `effects` does."""
    start = time.perf_counter()
    roles = {"action": "action", "outcome": "time", "event": "event", "features": "x*", "measure": "time"}
    result = lb.estimate_effects(lb.read_log(train, **roles, horizon=train.horizon.iloc[0]), quiet=True)
    errors = result.model.effect(test)[:, 0] - test.truth
    return np.sqrt(np.mean(errors**2)), time.perf_counter() - start


def grf(train: pd.DataFrame, test: pd.DataFrame, rscript: str) -> tuple[float, ...]:
    with tempfile.TemporaryDirectory() as folder:
        script, *files = (Path(folder) / name for name in ("grf.R", "train.csv", "test.csv"))
        script.write_text(_GRF)
        for table, file in zip((train, test), files, strict=True):
            table.to_csv(file, index=False)
        return tuple(map(float, subprocess.check_output([rscript, script, *files], text=True).split()))


def simulation_row(scenario: str, rows: pd.DataFrame, rscript: str | None) -> list[object]:
    found = []
    for _, draw in rows.groupby("draw"):
        train, test = (draw[draw.split == split] for split in ("train", "test"))
        found.append([*ours(train, test), *(grf(train, test, rscript) if rscript else (np.nan, np.nan))])
    error, seconds, its_error, its_seconds = np.mean(found, axis=0)
    return [scenario, error, its_error, f"{seconds:.1f}", f"{its_seconds:.1f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of the public data sets")
    parser.add_argument("--rscript", help="an Rscript that has grf")
    parser.add_argument("--parts", nargs="+", choices=("real", "simulations"), default=("real", "simulations"))
    options = parser.parse_args()
    if "real" in options.parts:
        header = ["Data", "Days free of the event", "Reference", "Risk", "Reference"]
        print_table(header, (real_row(name, options.data) for name in REFERENCES))
    if "simulations" in options.parts:
        scenarios = pd.read_parquet(options.data / "survival/csf.parquet").groupby("scenario")
        header = ["Simulation", "Error", "grf's", "Seconds", "grf's"]
        print_table(header, (simulation_row(str(name), rows, options.rscript) for name, rows in scenarios))


if __name__ == "__main__":
    main()
