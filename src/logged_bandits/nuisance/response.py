"""The chance that a row's outcome is observed."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from logged_bandits.base.softmax import softmax
from logged_bandits.logs.agreement import Agreement, plain_residuals
from logged_bandits.logs.group_shares import group_ids
from logged_bandits.logs.log import Log
from logged_bandits.logs.sample import Sample
from logged_bandits.nuisance.support import find_gaps
from logged_bandits.sources.source import LogSource

LEAST_RESPONSE = 0.02  # Under this, such cases practically never have an outcome.
MOST_UNSEEN_SHARE = 0.01  # With a larger share of such cases, there is no verdict.
_CLUSTERS_DIFFER = 2.0  # Standard errors.


def response_sample(sample: Sample, mediators: Sequence[np.ndarray] = ()) -> Sample:
    """As a choice between missing (0) and observed (1), given the features, the action and any mediators."""
    return replace(
        sample,
        x=np.column_stack([sample.x, *sample.action_columns, _taken(sample), *mediators]),
        structure=None,
        action=sample.observed.astype(int),
        available=np.broadcast_to(True, (len(sample), 2)),
    )


def response_view(log: Log) -> Sample:
    """What the model of the response reads."""
    sample = response_sample(log.adjusting, log.space.mediators(log, None))
    if log.response_shares is None:
        return sample
    counts = log.response_shares.of_rows(log.table, _taken(log.sample)).counts
    return replace(sample, offset=np.log((counts / counts.sum(axis=1, keepdims=True)).clip(min=1e-3)))


def response_chances(logits: np.ndarray, view: Sample) -> np.ndarray:
    return softmax(logits if view.offset is None else logits + view.offset)[:, 1].clip(min=LEAST_RESPONSE)


def unseen_share(sample: Sample, response: np.ndarray) -> float:
    """The share of the rows that are of a kind whose outcome is practically never recorded."""
    unseen = response <= LEAST_RESPONSE
    responses = response_sample(sample)
    for gap in find_gaps(responses, None):
        if gap.action == 1:
            unseen = unseen | gap.covers(responses.x)
    return float(np.average(unseen, weights=sample.weight))


def with_losses_by_cluster(source: LogSource) -> LogSource:
    """Start the response model from each cluster's own response rate by action, which cross-fitting would hide.

    That needs clusters large enough to have outcomes under each action that they got.
    """
    log = source.log
    cluster = log.unit_column
    if cluster is None or not log.census.keeps_missing_outcomes:
        return source
    sample, taken = _responses(log)
    residuals = plain_residuals(sample)
    residuals -= taken @ (taken.T @ residuals / taken.sum(axis=0).clip(min=1)[:, None])
    if Agreement.of(residuals, group_ids(log.table, cluster, taken)).z <= _CLUSTERS_DIFFER:
        return source
    shares = source.group_shares(cluster, _responses)
    unseen = shares.counts[shares.counts[:, 1] == 0].sum() / shares.counts.sum()
    return source if unseen > MOST_UNSEEN_SHARE else source.changed(response_shares=shares)


def _responses(log: Log) -> tuple[Sample, np.ndarray]:
    sample = response_sample(replace(log.sample, x=log.sample.x[:, :0], action_x=None))
    return replace(sample, x=sample.x[:, :0]), sample.x


def _taken(sample: Sample) -> np.ndarray:
    return 1.0 * (sample.action[:, None] == np.arange(sample.n_actions))
