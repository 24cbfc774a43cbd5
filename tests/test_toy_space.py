"""An action space from outside the package: bundles of extras, whose effects add up."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import logged_bandits as lb
from logged_bandits.labels.space import LabelSpace
from logged_bandits.logs.action_space import ReadActions
from logged_bandits.logs.roles import Roles
from logged_bandits.nuisance.models import NuisanceModels
from logged_bandits.predictors.linear import Linear
from logged_bandits.predictors.scaler import Scaler
from logged_bandits.regression.propensity import fit_propensity
from logged_bandits.sources.building import build_log
from logged_bandits.tables.labels import Labels
from logged_bandits.tables.table import Table

EXTRAS = ("call", "gift", "mail", "visit")
QUICK = {"effort": "quick", "quiet": True}


def in_order(bundle):
    return "+".join(sorted(bundle.split("+")))


@dataclass(frozen=True, eq=False)
class Additive:
    """An `ActionStructure`: each extra has its own linear effect, so a bundle learns from all that share one."""

    holds: np.ndarray  # (k, 1 + extras) of 0 and 1. The first column is all 1.
    action: np.ndarray

    fit_propensity = staticmethod(fit_propensity)

    def take(self, rows):
        return replace(self, action=self.action[rows])

    def at_columns(self, columns):
        return replace(self, action=columns)

    def of_rows(self, values):
        return values[np.arange(len(values)), self.action]

    def fit_outcome(self, sample, *, effort, seed):
        return NuisanceModels(effort, seed).fit_with_folds(self._least_squares, sample)

    def _least_squares(self, sample):
        scaler = Scaler.fit(sample.x)
        x = np.column_stack([scaler.transform(sample.x), np.ones(len(sample))])
        terms = (x[:, :, None] * self.holds[sample.action][:, None]).reshape(len(x), -1)
        slopes = np.linalg.lstsq(terms, sample.outcome)[0].reshape(x.shape[1], -1) @ self.holds.T
        return Linear(scaler, slopes[:-1], slopes[-1])


class Bundles(LabelSpace):
    def read(self, table, roles):
        return ReadActions(self._bundles(table, roles.action))

    def for_models(self, log, sample):
        holds = np.array([[1, *(extra in bundle for extra in EXTRAS)] for bundle in log.actions], float)
        return replace(sample, structure=Additive(holds, sample.action))

    def from_mixture(self, log, names, chances):
        return super().from_mixture(log, list(map(in_order, names)), chances)

    def from_column(self, log, table, column, refuse):
        bundles = self._bundles(table, column)
        return super().from_column(log, Table.of({column: np.array(bundles.names)[bundles.codes]}), column, refuse)

    def _bundles(self, table, column):
        return Labels.of(pa.chunked_array([list(map(in_order, table.column(column).to_pylist()))]))


def campaign(rows, seed):
    """A gift helps those with x > 0 and harms the others, a call adds 0.5, and the other extras cost 0.3."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=rows).round(3)
    has = rng.random((rows, 4)) < 0.5
    bundles = ["+".join(rng.permutation(np.array(EXTRAS)[row])) or "nothing" for row in has]
    table = pd.DataFrame({"x": x, "bundle": bundles})
    return table.assign(y=rng.normal(mean_outcome(table.x, table.bundle)))


def mean_outcome(x, bundles):
    call, gift, mail, visit = (np.array([extra in bundle for bundle in bundles]) for extra in EXTRAS)
    return x + 0.5 * call + x * gift - 0.3 * mail - 0.3 * visit


def log_of(table):
    return build_log(Table.of(table), Roles("bundle", "y", 1 / 16, space=Bundles()))


@pytest.fixture(scope="module")
def learned():
    return lb.learn_policy(log_of(campaign(1500, seed=0)), method="outcome", **QUICK)


def test_learn_finds_the_best_bundles_with_the_space_s_own_model(learned, tmp_path):
    learned.save(tmp_path)
    policy, new = lb.load(tmp_path), campaign(5000, seed=1)
    assert len(policy.actions) == 16  # Of 65 spellings.
    assert isinstance(policy.rule.scorer, Linear)
    chosen = policy.predict(new)
    assert np.mean(chosen == np.where(new.x > 0, "call+gift", "call")) > 0.9
    assert learned.verdict == "better"
    truth = np.mean(mean_outcome(new.x, chosen) - mean_outcome(new.x, new.bundle))
    assert learned.gain.value == pytest.approx(truth, abs=3.5 * learned.gain.std_error)


def test_evaluate_reads_policies_through_the_space(learned):
    table = campaign(4000, seed=2)
    rule = np.where(table.x > 0, "gift+call", "call")
    policies = {"all": lb.Always("mail+call"), "rule": rule, "learned": learned.policy}
    chosen = [["mail+call"] * len(table), rule, learned.policy.predict(table)]
    for found, bundles in zip(lb.evaluate(log_of(table), policies, **QUICK).policies, chosen, strict=True):
        assert found.unsupported_share == 0
        truth = mean_outcome(table.x, bundles).mean()
        assert found.value.value == pytest.approx(truth, abs=3.5 * found.value.std_error)


def test_its_policy_still_knows_the_rows_that_it_was_learned_from(learned):
    (found,) = lb.evaluate(log_of(campaign(1500, seed=0)), {"learned": learned.policy}, **QUICK).policies
    assert "learned from rows of this log" in found.no_verdict_reason
