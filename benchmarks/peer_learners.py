"""The peers and their settings. Each fits a log on one thread, and gives a score to each action of each new case."""

import itertools
import json
import runpy
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.pipeline import make_pipeline

from benchmarks.tasks import Draw

_TREES = {"verbose": -1, "n_jobs": 1}
_PENALTIES = np.logspace(-3, 3, 13)


class Encoded(NamedTuple):
    """A log as the peers need it. The time that this takes is not charged to them."""

    x: np.ndarray
    action: np.ndarray
    outcome: np.ndarray
    propensity: np.ndarray
    new: np.ndarray

    @classmethod
    def of(cls, draw: Draw, clip: float = 3.0) -> "Encoded":
        train = draw.train
        features = pd.concat([train, draw.test]).drop(columns=["action", "outcome", "propensity"], errors="ignore")
        both = pd.get_dummies(features).astype(float)
        both = both.join(both.loc[:, both.isna().any()].isna().add_suffix(" missing")).astype(float)
        x, new = np.split(((both - both.mean()) / both.std()).fillna(0).clip(-clip, clip).to_numpy(), [len(train)])
        action = np.unique(train.action.astype(str), return_inverse=True)[1]
        if "propensity" in train:
            propensity = train.propensity.to_numpy(float)
        else:
            propensity = _propensity_model().fit(x, action).predict_proba(x)[np.arange(len(x)), action]
        return cls(x, action, train.outcome.to_numpy(float), propensity, new)


Fit = tuple[float, np.ndarray]  # The seconds that fitting took, and the (n, k) scores.
Settings = dict[str, Callable[[Encoded], Fit]]


def _propensity_model() -> LogisticRegression:
    return LogisticRegression(C=0.3, max_iter=300)


def _rbf_ridge(width: float, x: np.ndarray) -> Any:
    kernel = Nystroem(gamma=1 / (width * 2 * x.shape[1]), n_components=300, random_state=0)
    return make_pipeline(kernel, RidgeCV(_PENALTIES))


_REGRESSIONS: dict[str, Callable[[np.ndarray], Any]] = {
    "ridge": lambda x: RidgeCV(_PENALTIES),
    "small LightGBM": lambda x: LGBMRegressor(learning_rate=0.05, num_leaves=8, **_TREES),
    "LightGBM": lambda x: LGBMRegressor(n_estimators=200, learning_rate=0.05, min_child_samples=10, **_TREES),
    "narrow RBF ridge": partial(_rbf_ridge, 0.25),
    "RBF ridge": partial(_rbf_ridge, 1.0),
    "wide RBF ridge": partial(_rbf_ridge, 4.0),
}


def econml(learner: str, regression: str, log: Encoded) -> Fit:
    from econml.dml import CausalForestDML
    from econml.dr import DRLearner
    from econml.metalearners import SLearner, TLearner, XLearner
    from econml.policy import DRPolicyForest

    model, forest = _REGRESSIONS[regression](log.x), {"n_jobs": 1, "random_state": 0}
    robust = {"model_regression": model, "model_propensity": _propensity_model(), "min_propensity": 0.05}
    classifier = LGBMClassifier(learning_rate=0.05, num_leaves=8, **_TREES)
    estimator = {
        "S": partial(SLearner, overall_model=model),
        "T": partial(TLearner, models=model),
        "X": partial(XLearner, models=model, propensity_model=_propensity_model()),
        "DR": partial(DRLearner, **robust, model_final=model, random_state=0),
        "policy forest": partial(DRPolicyForest, **robust, **forest),
        "causal forest": partial(CausalForestDML, model_y=model, model_t=classifier, discrete_treatment=True, **forest),
    }[learner]()
    start = time.perf_counter()
    estimator.fit(log.outcome, log.action, X=log.x)
    seconds = time.perf_counter() - start
    effects = (estimator.predict_value if learner == "policy forest" else estimator.const_marginal_effect)(log.new)
    return seconds, np.column_stack([np.zeros(len(log.new)), effects.reshape(len(log.new), -1)])


def econml_settings() -> Settings:
    pairs = [
        *itertools.product(["T"], _REGRESSIONS),
        *itertools.product(["X", "DR"], ["ridge", "small LightGBM", "RBF ridge"]),
        *itertools.product(["S"], ["small LightGBM", "LightGBM", "RBF ridge"]),
        *itertools.product(["policy forest", "causal forest"], ["small LightGBM"]),
    ]
    return {f"{learner}, {regression}": partial(econml, learner, regression) for learner, regression in pairs}


def vowpal_wabbit(options: str, log: Encoded) -> Fit:
    from vowpalwabbit import Workspace

    def features(row: np.ndarray) -> str:
        return "|x " + " ".join(f"f{index}:{value:.5g}" for index, value in enumerate(row) if value)

    actions, costs = log.action.max() + 1, (log.outcome.mean() - log.outcome) / log.outcome.std()
    rows = zip(log.x, log.action, costs, log.propensity, strict=True)
    lines = [f"{action + 1}:{cost:.5g}:{chance:.5g} {features(row)}\n" for row, action, cost, chance in rows]
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder) / "log.vw").write_text("".join(lines))
        start = time.perf_counter()
        workspace = Workspace(f"--cb {actions} {options} -b 20 -d {path} -c --holdout_off --quiet")
        seconds = time.perf_counter() - start
        chosen = [workspace.predict(features(row)) - 1 for row in log.new]
        workspace.finish()
    return seconds, np.eye(actions)[chosen]


def vowpal_wabbit_settings() -> Settings:
    """`--clip_p 1` turns the weights off."""
    grid = itertools.product(["", "-q xx "], [0.05, 0.15, 0.5], [0.1, 1])
    options = [f"--cb_type mtr {pairs}-l {rate} --clip_p {clip} --passes 5" for pairs, rate, clip in grid]
    options += [f"--cb_type dr {pairs}-l 0.1 --clip_p 0.1 --passes 3" for pairs in ("", "-q xx ")]
    return {one: partial(vowpal_wabbit, one) for one in options}


def in_obp(python: Path, task: str, arrays: dict[str, np.ndarray], threads: int, **options: object) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        np.savez(path := Path(folder) / "arrays.npz", **arrays)
        command = [python, Path(__file__).with_name("obp_side.py"), task, path, str(threads), json.dumps(options)]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return json.loads(done.stdout.splitlines()[-1])


def obp(python: Path, rate: float, log: Encoded) -> Fit:
    found = in_obp(python, "policy", log._asdict(), 1, off_policy_objective="dr", learning_rate_init=rate)
    return found["seconds"], np.eye(log.action.max() + 1)[found["chosen"]]


def obp_settings(python: Path) -> Settings:
    return {f"rate {rate}": partial(obp, python, rate) for rate in (0.001, 0.005)}


def suite_baseline(suite: Path, log: Encoded) -> Fit:
    """The stacked outcome models that come with the suite."""
    outcomes = runpy.run_path(str(suite / "baseline.py"))["outcomes"]
    start = time.perf_counter()
    scores = outcomes(log.x, log.action, log.outcome, log.new)
    return time.perf_counter() - start, scores
