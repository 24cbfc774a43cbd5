"""Coverage of the intervals of `--against`, `--by` and each estimand, and false alarms of the test between groups."""

import re
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import logit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import brier_score_loss, log_loss
from sklearn.model_selection import KFold
from sklearn.preprocessing import SplineTransformer, scale

import logged_bandits as lb
from benchmarks.designs import DESIGNS, Design, yes_or_no
from benchmarks.running import in_processes, print_table


class Setting(NamedTuple):
    design: Design
    groups: int = 4
    learns: bool = False  # It takes most of the time.


_YES_OR_NO = Design(yes_or_no(1500, log_odds=-1, confounding=1), 0.5)
SETTINGS = {
    "Yes/no outcome": Setting(_YES_OR_NO, learns=True),
    "Yes/no, 20 groups": Setting(_YES_OR_NO, groups=20),
    "Yes/no, poor overlap": Setting(Design(yes_or_no(1500, log_odds=-1, confounding=3), 0.5)),
    "Rare events": Setting(Design(yes_or_no(2000, log_odds=-4.2, confounding=0.5), 0.5)),
    "Nie and Wager A": Setting(DESIGNS["Nie and Wager A"]),
    "Nie and Wager D": Setting(DESIGNS["Nie and Wager D"], learns=True),
    "40 sites, --cluster": Setting(DESIGNS["40 sites, --cluster"], learns=True),
    **{name: Setting(DESIGNS[name]) for name in ("Cluster trial", "Skewed costs", "Down-sampled clicks")},
}
INTERVALS = ("Values", "Ratio", "Odds ratio", "Untreated", "Overlap", "Against", "Groups", "Against, `learn`")
_POPULATION_ROWS = 1_000_000
RHC_NOT_FEATURES = ["death", "t3d30", "dthdte", "dschdte", "lstctdte", "sadmdte", "ptid", "...1", "adld3p", "urin1"]


def _table(setting: Setting, seed: int) -> pd.DataFrame:
    """With groups of unequal sizes that have nothing to do with the effect, and a guideline to compare with."""
    table = setting.design.table(seed, setting.design.effect).reset_index(drop=True)
    sizes = np.linspace(1, 4, setting.groups)
    group = np.random.default_rng([seed, 1]).choice(setting.groups, len(table), p=sizes / sizes.sum())
    return table.assign(group=np.char.add("g", group.astype(str)), guideline=np.where(table.x0 > 0.5, "B", "A"))


def _mean(table: pd.DataFrame, values: object, weights: object = 1.0) -> float:
    return np.average(values, weights=weights * table.get("weight", pd.Series(1.0, table.index)))


@cache
def truths(name: str) -> dict[str, float]:
    tables = [_table(SETTINGS[name], 10**6)]
    while sum(map(len, tables)) < _POPULATION_ROWS:
        tables.append(_table(SETTINGS[name], 10**6 + len(tables)))
    table = pd.concat(tables, ignore_index=True)
    effect = table.true_effect
    of_a = _mean(table, table.outcome - effect * (table.action == "B"))
    of_b = of_a + _mean(table, effect)
    chance = table.get("true_chance", 0.5)  # The designs without it have one effect for all.
    return {
        "A": of_a,
        "B": of_b,
        "effect": of_b - of_a,
        "ratio": of_b / of_a,
        "odds ratio": np.exp(logit(of_b) - logit(of_a)),
        "untreated": _mean(table, effect, table.action == "A"),
        "overlap": _mean(table, effect, chance * (1 - chance)),
        "against": _mean(table, effect * (table.guideline == "A")),
    }


def _covered(pairs: list[tuple[lb.Estimate | None, float]]) -> float:
    """The share of those that have limits. A ratio's upper limit may be infinite."""
    given = [(one, truth) for one, truth in pairs if one is not None and one.low is not None]
    covers = [one.low <= truth <= (np.inf if one.high is None else one.high) for one, truth in given]
    return np.mean(covers) if covers else np.nan


def trial(name: str, seed: int, effort: str, truth: dict[str, float]) -> dict[str, float]:
    setting = SETTINGS[name]
    table = _table(setting, seed)
    given = table.filter(regex="^(?!true_)")
    log = lb.read_log(given, action="action", outcome="outcome", ignore="guideline", **setting.design.options)
    options = {"by": "group", "seed": seed, "effort": effort, "threads": 1, "quiet": True}
    effects = lb.estimate_effects(log, method="s", refit=False, **options)
    b_for_all = lb.evaluate(log, {"B": lb.Always("B")}, against="guideline", **options).policies[0]
    in_groups = [(one.effects["B"], truth["effect"]) for one in effects.effects_by]
    found = {
        "Values": _covered([(value, truth[label]) for label, value in effects.action_values.items()]),
        "Ratio": _covered([(effects.ratios.get("B"), truth["ratio"])]),
        "Odds ratio": _covered([(effects.odds_ratios.get("B"), truth["odds ratio"])]),
        "Untreated": _covered([(effects.effects_on_untreated["B"], truth["untreated"])]),
        "Overlap": _covered([(effects.effects_on_overlap["B"], truth["overlap"])]),
        "Against": _covered([(b_for_all.gain, truth["against"])]),
        "Groups": _covered(in_groups + [(gain, truth["against"]) for gain in b_for_all.gains_by.values()]),
    }
    tested = {"effects": effects, "evaluate": b_for_all}
    if setting.learns:
        # The group is kept from the policy, so that its gain is the same in each.
        features = [feature for feature in log.features if feature != "group"]
        tested["learn"] = learned = lb.learn_policy(log, against="guideline", decide_on=features, **options)
        scores = learned.scores().query("block > 0")
        rows = table.iloc[scores.row - 1]
        gain = _mean(rows, rows.true_effect * (scores["policy:B"].to_numpy() - (rows.guideline == "B")))
        found["Against, `learn`"] = _covered([(learned.gain, gain)])
    return found | {command: one.by_p_value < 0.05 for command, one in tested.items() if one.by_p_value is not None}


def print_tables(runs: int, effort: str, workers: int | None, data: Path | None, only: str) -> None:
    commands = ("effects", "evaluate", "learn")

    def row(name: str) -> list[object]:
        found = pd.DataFrame(in_processes(trial, [(name, seed, effort, truths(name)) for seed in range(runs)], workers))
        means = found.astype(float).reindex(columns=[*INTERVALS, *commands]).mean()
        return [name, *("" if np.isnan(figure) else figure for figure in means)]

    names = [name for name in SETTINGS if re.search(only, name)]
    print_table(["Design", *INTERVALS, *(f"False difference, `{one}`" for one in commands)], map(row, names))
    if data:
        header = ["Models", "Average effect", "On the overlap", "Log loss, action", "Brier score, outcome"]
        print_table(header, _rhc_rows(lb.read_table(data / "rhc/rhc.csv.gz")))


def _rhc_rows(table: pd.DataFrame) -> list[list[object]]:
    """Connors et al. (1996): 30-day death by our models, and by logistic ones with straight lines or splines."""
    table = table.drop(columns=RHC_NOT_FEATURES)
    treated = (table.swang1 == "RHC").to_numpy()
    died = (table.dth30 == "Yes").to_numpy()
    features = pd.get_dummies(table.drop(columns=["swang1", "dth30"]), dummy_na=True).astype(float)
    curved = features.loc[:, features.nunique() > 10]
    lines = scale(features)
    splines = SplineTransformer(n_knots=4, knots="quantile", extrapolation="linear").fit_transform(curved)
    rows = [
        [name, *_logistic_effects(x, treated, died)]
        for name, x in (("Logistic", lines), ("Logistic with splines", np.column_stack([lines, splines])))
    ]
    result = lb.estimate_effects(lb.read_log(table, action="swang1", outcome="dth30", success="Yes"), method="s")
    scores = result.scores()
    expected = np.where(treated, scores["expected:RHC"], scores["expected:No RHC"])
    effects = result.average_effects["RHC"].value, result.effects_on_overlap["RHC"].value
    return [*rows, ["Ours", *effects, log_loss(treated, scores["propensity:RHC"]), brier_score_loss(died, expected)]]


def _logistic_effects(x: np.ndarray, treated: np.ndarray, died: np.ndarray) -> list[float]:
    """AIPW and overlap weighting, fitted on all rows as is usual; and the models' losses on held-out rows."""

    def predictions(fitted: np.ndarray, scored: np.ndarray) -> np.ndarray:
        targets = [(fitted, treated), (fitted[~treated[fitted]], died), (fitted[treated[fitted]], died)]
        models = [LogisticRegression(max_iter=2000).fit(x[rows], target[rows]) for rows, target in targets]
        return np.array([model.predict_proba(x[scored])[:, 1] for model in models])

    everyone = np.arange(len(x))
    chance, without, under = predictions(everyone, everyone)
    aipw = under - without + treated * (died - under) / chance - ~treated * (died - without) / (1 - chance)
    overlap = np.average(died, weights=treated * (1 - chance)) - np.average(died, weights=~treated * chance)
    held_out = np.empty((3, len(x)))
    for fitted, scored in KFold(5, shuffle=True, random_state=0).split(x):
        held_out[:, scored] = predictions(fitted, scored)
    losses = log_loss(treated, held_out[0]), brier_score_loss(died, np.where(treated, held_out[2], held_out[1]))
    return [aipw.mean(), overlap, *losses]
