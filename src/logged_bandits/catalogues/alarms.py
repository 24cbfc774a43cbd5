"""Signs that a catalogue's log holds a confounder, or a leak, which the models cannot allow for."""

import numpy as np
from scipy.special import chdtr

from logged_bandits.base.errors import Notice
from logged_bandits.base.hashing import some_rows
from logged_bandits.base.wording import quoted
from logged_bandits.catalogues.estimates import estimates_of
from logged_bandits.catalogues.logged_items import candidates_of, catalogue_of
from logged_bandits.diagnostics.check import ALARM, CheckInputs, CheckResult
from logged_bandits.logs.agreement import Agreement
from logged_bandits.logs.log import Log
from logged_bandits.logs.role_columns import read_groups
from logged_bandits.predictors.scaler import Scaler
from logged_bandits.screening.suspicion import Suspicion

_MOST_TESTED_ROWS = 50_000
_MOST_TESTED_ITEMS = 10_000
_LEAST_EXPLAINED_NOISE = 0.1
_FALSE_ALARM_CHANCE = 0.01  # The features share their chance, which is that of the items' means.
_CLEAR_PULL = 3.0  # Standard errors, where another test must agree.


def check_item_choices(inputs: CheckInputs) -> CheckResult:
    """With estimated propensities: do a user's or a site's rows get like items, beyond what the features explain?"""
    log = inputs.log
    estimates = estimates_of(inputs.nuisances)
    if log.propensity is not None or log.roles.randomised:
        return CheckResult(None, [])
    assert estimates.models.group is not None
    assert estimates.group_chances is not None
    residuals = -estimates.group_chances.astype(float)
    residuals[np.arange(log.cases), estimates.models.group[log.logged]] += 1
    for fold in np.unique(estimates.fold):  # What a fold's rows share is the error of one model.
        residuals[estimates.fold == fold] -= residuals[estimates.fold == fold].mean(axis=0)
    columns = [log.unit_column, *(one.column for one in log.findings if one.kind == "id_column")]
    swaying = [name for name in columns if name and Agreement.of(residuals, read_groups(log.table, name)).z > ALARM]
    message = (
        f"Rows that share {quoted(swaying)} were shown like items, beyond what the features explain. What the logger "
        "knew of them may also sway the outcome. Add it to the features, or give recorded propensities."
    )
    reason = f"something about {quoted(swaying)} that is not among the features swayed which items were shown"
    return CheckResult(None, [Notice("items_follow_groups", message, no_verdict_reason=reason)] * bool(swaying))


def check_candidate_order(inputs: CheckInputs) -> CheckResult:
    """With estimated propensities: does a place in the list foretell both being shown and the outcome?

    No model reads the order, so it then stands for something that the logger knew, and the features do not.
    """
    log = inputs.log
    if log.propensity is not None or log.roles.randomised or (column := candidates_of(log)) is None:
        return CheckResult(None, [])
    rows = np.sort(some_rows(log.cases, _MOST_TESTED_ROWS))
    lists = catalogue_of(log).lists(log.table.take(rows), column)
    shown = np.flatnonzero(catalogue_of(log).places(lists.entries) == log.logged[rows][lists.row_of_entry])
    place = (shown - np.cumsum(lists.sizes) + lists.sizes + 0.5) / lists.sizes - 0.5

    def z(terms: np.ndarray) -> float:
        return abs(terms.sum()) / (np.linalg.norm(np.bincount(log.sample.group[rows], terms)) + 1e-9)

    sways_choice = z(inputs.weights[rows] / lists.sizes * place) > ALARM
    sways_outcome = z(inputs.residual[rows] * (place - place.mean())) > _CLEAR_PULL
    message = (
        f"An item's place in {column!r} foretells both whether it was shown and its outcome, beyond the "
        "features. So the logger knew more than the log says. Give recorded propensities, or what it ranked by."
    )
    reason = "the order of the candidates shows that something outside the features swayed both choice and outcome"
    notice = Notice("order_of_candidates", message, no_verdict_reason=reason)
    return CheckResult(None, [notice] if sways_choice and sways_outcome else [])


def check_item_features(inputs: CheckInputs) -> CheckResult:
    """A feature known beforehand cannot explain the noise in an item's mean outcome. One from this very log does."""
    log = inputs.log
    catalogue = catalogue_of(log)
    observed = log.sample.observed
    logged = log.logged[observed]
    outcome = log.sample.outcome[observed] - log.census.mean_outcome
    rows = np.bincount(logged, minlength=len(catalogue))
    means = np.bincount(logged, outcome, len(catalogue)) / rows.clip(min=1)
    variances = np.bincount(logged, (outcome - means[logged]) ** 2, len(catalogue)) / (rows - 1).clip(min=1)
    tested = np.flatnonzero(rows > 1)
    tested = tested[some_rows(len(tested), _MOST_TESTED_ITEMS)]
    variances = variances[tested]
    if not variances.any():
        return CheckResult(None, [])
    scale = np.sqrt(rows[tested])
    target = scale * means[tested]

    def noise_left(x: np.ndarray) -> tuple[float, float]:
        """What a regression leaves of the items' means, over what chance alone would; and its degrees of freedom."""
        axes, sizes, _ = np.linalg.svd(np.column_stack([np.ones(len(x)), x]) * scale[:, None], full_matrices=False)
        axes = axes[:, sizes > 1e-8 * sizes[0]]
        expected = variances * (1 - np.sum(axes**2, axis=1)).clip(min=1e-9)
        left = np.sum((target - axes @ (axes.T @ target)) ** 2) / expected.sum()
        return left, expected.sum() ** 2 / (expected @ expected) * (1 - axes.shape[1] / len(x))

    usual = min(noise_left(np.zeros((len(tested), 0)))[0], 1.0) or 1.0
    owners = np.array(catalogue.encoder.owners)
    leaking = []
    for name in catalogue.encoder.names:
        x = catalogue.x[np.ix_(tested, owners == name)].astype(float)
        terms = [Scaler.fit(x).transform(x)]
        if x.shape[1] == 1:  # It may be a count, of which a rate is made.
            terms.append(
                np.nan_to_num(x)
                / (np.nanmax(np.abs(x), initial=0) or 1)
                / log.census.of_actions.observed_rows[tested, None]
            )
        left, freedom = noise_left(np.hstack(terms))
        if left < (1 - _LEAST_EXPLAINED_NOISE) * usual and chdtr(freedom, freedom * left / usual) < _FALSE_ALARM_CHANCE:
            leaking.append(name)
    message = (
        f"In --items, {quoted(leaking)} explains even the chance in each item's outcomes, so it was worked out from "
        "this log. Add it to --ignore, or work it out from an earlier period."
    )
    reason = f"the items' {quoted(leaking)} was worked out from the outcomes that it would be tested on"
    return CheckResult(None, [Notice("item_feature_leak", message, no_verdict_reason=reason)] * bool(leaking))


def fixed_by_item(log: Log) -> Suspicion:
    """Of a column with one value for each item. Without propensities or candidates, it may be what set the offers."""
    if log.propensity is None and candidates_of(log) is None:
        cure = "It is kept, since it may have decided what was on offer. If it describes the item, move it to --items."
        return Suspicion("determines_action", "has one value for each item, so items lack overlap", cure=cure)
    cure = "A feature of the log must describe the case. Give those of the items in --items."
    return Suspicion("action_leak", "describes the item shown, since each has one value of it", True, cure)
