"""The checks of a catalogue's log: overlap, propensities, power, and signs of confounding or of leaked outcomes."""

import numpy as np
from scipy.special import chdtr

from logged_bandits.base.errors import Notice
from logged_bandits.base.hashing import some_rows
from logged_bandits.base.wording import counted, quoted
from logged_bandits.catalogues.catalogue import candidates_of, catalogue_of
from logged_bandits.catalogues.estimates import estimates_of
from logged_bandits.diagnostics.check import ALARM, CheckInputs, CheckResult
from logged_bandits.diagnostics.drift import check_drift
from logged_bandits.diagnostics.missing_outcomes import check_missing_outcomes
from logged_bandits.diagnostics.power import detectable_gain
from logged_bandits.diagnostics.registry import Check, run_checks
from logged_bandits.evaluation.notices import CONTRADICTED
from logged_bandits.logs.agreement import Agreement
from logged_bandits.logs.role_columns import read_groups
from logged_bandits.predictors.scaler import Scaler

_PROBED_CANDIDATES = 200_000
_LEAST_MISMATCH = 0.1
_POPULARITY_BANDS = (0.5, 0.9)  # Quantiles among the items.
_MOST_TESTED_ROWS = 50_000
_MOST_TESTED_ITEMS = 10_000
_LEAST_EXPLAINED_NOISE = 0.1
_FALSE_ALARM_CHANCE = 0.01  # Not divided among the features: all are tested against the same items' means.
_CLEAR_PULL = 3.0  # Standard errors, where another test must agree.


def check_catalogue(inputs: CheckInputs) -> CheckResult:
    checks: dict[str, Check] = {
        "item_overlap": check_item_overlap,
        "item_propensity_ratio": check_item_propensities,
        "missing_shares": check_missing_outcomes,
        "drift": check_drift,
        "detectable_gain": check_item_power,
    }
    return run_checks(inputs, checks, (check_item_choices, check_candidate_order, check_item_features))


def check_item_overlap(inputs: CheckInputs) -> CheckResult:
    """Positivity: the share of the candidates for which the log has support."""
    log = inputs.log
    estimates = estimates_of(inputs.nuisances)
    offers = estimates.items.offers
    drawn = offers.drawn(int(np.clip(_PROBED_CANDIDATES // log.cases, 1, 50)), np.random.default_rng(0))
    supported = np.average(estimates.supported(drawn).mean(axis=1), weights=log.sample.weight)
    item_rows = estimates.models.item_rows
    facts = {
        "supported_share": supported,
        "median_candidates": np.median(offers.sizes),
        "median_item_rows": np.median(item_rows[item_rows > 0]),
        "median_weight": np.median(1 / inputs.logging.propensity),
    }
    notices = []
    if candidates_of(log) is None:
        unshown = (
            "The log does not say which items were on offer, so every item is assumed to have been on offer in every "
            "row."
        )
        guard = (
            "If that is wrong, so are the estimated propensities."
            if log.propensity is None
            else "The recorded propensities are checked against that."
        )
        notices.append(
            Notice(
                "candidates_not_logged",
                f"{unshown} {guard} If you have the lists of items on offer, give them as --candidates.",
                level="warning" if log.propensity is None else "note",
            )
        )
    if supported < 0.5:
        message = (
            f"The log can evaluate only {supported:.0%} of the candidates, since the others were practically never "
            "shown to similar cases (no overlap). Where a policy takes those, its interval allows any outcome."
        )
        notices.append(Notice("no_overlap", message))
    if estimates.models.hides_unsupported:
        message = (
            "The recorded propensities show that some candidates could practically never be shown, but not which "
            "ones. Where a policy's weights fall short for that reason, its interval allows any outcome. If items "
            "were drawn from a shortlist, give the shortlist as --candidates."
        )
        notices.append(Notice("hidden_shortlist", message))
    if floored := inputs.logging.floored_rows:
        message = (
            f"In {counted(floored, 'row')} the estimated propensity of the logged item is too small to weight by "
            "(under 0.01, and under a tenth of a uniform choice's), so those rows count as lacking overlap. Recorded "
            "propensities (--propensity) would avoid that."
        )
        notices.append(Notice("propensities_floored", message))
    return CheckResult(facts, notices)


def check_item_propensities(inputs: CheckInputs) -> CheckResult:
    """If propensities are right, the sum of 1 / propensity over any items' rows matches how often they were offered.

    Items are grouped by popularity in one half of the log, and tested in the other. Only an excess counts, since a
    shortfall may be items that the logger never shows.
    """
    log = inputs.log
    if log.propensity is None:
        return CheckResult(None, [])
    items = estimates_of(inputs.nuisances).items
    size = items.offers.catalogue_size
    weight = log.sample.weight
    first = log.sample.group % 2 == 0
    popularity = np.bincount(items.logged[first], minlength=size)
    bands = [(np.ones(size, bool), np.ones(log.cases, bool))]
    bands += [(popularity > cut, ~first) for cut in np.quantile(popularity, _POPULARITY_BANDS)]
    bands += [(~marked, rows) for marked, rows in bands[1:]]
    ratios = []
    excess = None
    for marked, rows in bands:
        offered = (weight * items.offers.count(marked))[rows]
        terms = (weight * marked[items.logged] / log.propensity)[rows] - offered
        ratios.append(1 + terms.sum() / (offered.sum() or 1))
        error = np.linalg.norm(np.bincount(log.sample.group[rows], terms))
        if terms.sum() > max(ALARM * error, _LEAST_MISMATCH * offered.sum()):
            excess = excess or ratios[-1]
    # A catalogue of the logged items alone lacks those that chance left out, which the weights still stand for.
    if not excess or not (candidates_of(log) or catalogue_of(log).declared):
        return CheckResult(ratios[0], [])
    message = (
        f"The recorded propensities disagree with how often items were shown: for some items, they imply {excess:.2f} "
        "times as many offers as there were. Check that each is the probability of that one item in its slot, and "
        "that --candidates and --items list all that could have been shown; or leave out --propensity."
    )
    reason = CONTRADICTED if log.propensities_testable else None
    return CheckResult(ratios[0], [Notice("propensity_mismatch", message, no_verdict_reason=reason)])


def check_item_power(inputs: CheckInputs) -> CheckResult:
    """The detectable gain of a deterministic policy whose item for each case is a random candidate."""
    weight = inputs.log.sample.weight
    if not inputs.weights.any():
        return CheckResult(None, [])
    followed = inputs.weights**2 / estimates_of(inputs.nuisances).items.offers.sizes
    return CheckResult(detectable_gain(inputs, max(followed.sum() - weight @ weight, 0.0)), [])


def check_item_choices(inputs: CheckInputs) -> CheckResult:
    """With estimated propensities: do a user's or site's rows get more similar items than the features explain?"""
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
        f"Rows that share {quoted(swaying)} were shown similar items, beyond what the features explain. What the "
        "logging policy knew about them may be an unmeasured confounder. Add it to the features, or give recorded "
        "propensities."
    )
    reason = f"something about {quoted(swaying)} that is not among the features influenced which items were shown"
    return CheckResult(None, [Notice("items_follow_groups", message, no_verdict_reason=reason)] * bool(swaying))


def check_candidate_order(inputs: CheckInputs) -> CheckResult:
    """With estimated propensities: does an item's place in the list predict both being shown and the outcome?

    No model reads the order, so it would be a proxy for a confounder that the logger knew and the features lack.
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
        f"An item's place in {column!r} predicts both whether it was shown and its outcome, beyond the features. So "
        "the candidates were ranked by an unmeasured confounder. Give recorded propensities, or add what they were "
        "ranked by to the features."
    )
    reason = "the order of the candidates shows that something outside the features influenced both choice and outcome"
    notice = Notice("order_of_candidates", message, no_verdict_reason=reason)
    return CheckResult(None, [notice] if sways_choice and sways_outcome else [])


def check_item_features(inputs: CheckInputs) -> CheckResult:
    """Look for leakage: only a feature computed from this log can explain the noise in the items' mean outcomes."""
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
        """The residual sum of squares of the items' means, over its expectation; and its degrees of freedom."""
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
        if x.shape[1] == 1:  # The feature may be a count, so also try it as a rate per row.
            terms.append(
                np.nan_to_num(x)
                / (np.nanmax(np.abs(x), initial=0) or 1)
                / log.census.of_actions.observed_rows[tested, None]
            )
        left, freedom = noise_left(np.hstack(terms))
        if left < (1 - _LEAST_EXPLAINED_NOISE) * usual and chdtr(freedom, freedom * left / usual) < _FALSE_ALARM_CHANCE:
            leaking.append(name)
    message = (
        f"In --items, {quoted(leaking)} predicts even the random noise in each item's outcomes, so it was computed "
        "from this log and leaks the outcome. Add it to --ignore, or compute it from an earlier period."
    )
    reason = f"the items' {quoted(leaking)} was computed from the outcomes that it would be tested on"
    return CheckResult(None, [Notice("item_feature_leak", message, no_verdict_reason=reason)] * bool(leaking))
