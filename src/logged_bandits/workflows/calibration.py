"""The test of a model of each case's effects on held-out rows."""

from dataclasses import dataclass, replace

import numpy as np

from logged_bandits.base.estimate import Estimate
from logged_bandits.effects.heterogeneity import HeldOut, SlopeSums, calibration_slope, quantile_groups, targeting
from logged_bandits.evaluation.evidence import Evidence, doubly_robust_scores
from logged_bandits.logs.holdout import Holdout
from logged_bandits.logs.log import Log
from logged_bandits.predictors.protocol import Predictor
from logged_bandits.results.records import ActionCalibration, Calibration
from logged_bandits.workflows.rows import ModelledRows


@dataclass(frozen=True, eq=False)
class Calibrating:
    model: Predictor
    reference: int
    holdout: Holdout

    def in_memory(self, log: Log, evidence: Evidence, seed: int) -> Calibration:
        held_out = {
            log.actions[action]: rows.take(rows.weight > 0) for action, rows in self._held_out(log, evidence).items()
        }
        actions = {}
        for label, rows in held_out.items():
            groups, spread = quantile_groups(rows)
            benefit = rows._replace(observed=log.sign * rows.observed, predicted=log.sign * rows.predicted)
            actions[label] = ActionCalibration(
                rows=len(rows.observed),
                slope=calibration_slope([rows]),
                groups=groups,
                top_minus_bottom=spread,
                **(vars(targeting(benefit, seed)) if rows.varies else {}),
            )
        return _judged(calibration_slope(list(held_out.values())), actions)

    def of_batch(self, batch: Log, evidence: Evidence) -> tuple[int, SlopeSums] | None:
        """Its number of held-out rows, and their sums."""
        count = int(self.holdout.masks(batch).held_out.sum())
        return (count, SlopeSums.of(self._held_out(batch, evidence), clustered=evidence.clustered)) if count else None

    def _held_out(self, log: Log, evidence: Evidence) -> dict[int, HeldOut]:
        """Rows without support for both actions get no weight: their scores would only repeat a model's guess."""
        test, base = evidence.take(self.holdout.masks(log).held_out), self.reference
        assert test.predicted is not None
        scores, predicted = (
            doubly_robust_scores(test.sample, test.propensity, test.predicted),
            self.model.predict(test.sample.x),
        )
        weights = test.sample.weight[:, None] * (test.supported & test.supported[:, [base]])
        return {
            a: HeldOut(
                scores[:, a] - scores[:, base], predicted[:, a] - predicted[:, base], weights[:, a], test.sample.group
            )
            for a in np.delete(np.arange(len(log.actions)), base).tolist()
        }


def with_streamed_slopes(sampled: Calibration, count: int, sums: SlopeSums, rows: ModelledRows) -> Calibration:
    """The slopes of all `count` held-out rows, in place of the sample's."""
    labels, excess = rows.log.actions, max(count / rows.evidence.propensity_rows, 1.0)
    varying = [action for action in sums.rows if sampled.actions[labels[action]].slope.value is not None]
    actions = {
        labels[a]: replace(sampled.actions[labels[a]], rows=held, slope=sums.slope([a] * (a in varying), excess))
        for a, held in sums.rows.items()
    }
    return _judged(sums.slope(varying, excess), actions)


def _judged(slope: Estimate, actions: dict[str, ActionCalibration]) -> Calibration:
    return Calibration(slope=slope, heterogeneity_shown=bool(slope.low is not None and slope.low > 0), actions=actions)
