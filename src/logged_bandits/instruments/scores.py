"""One pass over a log, for what each offer does to the outcome and to the treatment that is received."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple, Self

import numpy as np

from logged_bandits.base.moments import Moments, Statistic, TermSums
from logged_bandits.effects.contrasts import contrast
from logged_bandits.evaluation.evidence import Evidence
from logged_bandits.evaluation.gains import practice_tally
from logged_bandits.evaluation.modelled_log import Batch
from logged_bandits.evaluation.subgroups import Subgroups
from logged_bandits.inference.tally import Tally
from logged_bandits.instruments.received import OutcomeIfTreated, Received
from logged_bandits.logs.log import Log


class Score(Enum):
    """The first three have a column under the offer, and one under the reference."""

    OUTCOME = auto()
    TREATED = auto()
    OUTCOME_IF_TREATED = auto()
    # The offer's effect on the uptake where the model expects it to be positive, and where negative.
    DRAWN = auto()
    DETERRED = auto()
    ROWS = auto()


class OfferTotals(NamedTuple):
    """Of one offer against the reference. The totals of several batches merge."""

    outcome: Tally
    uptake: Tally
    sums: TermSums
    rows: int

    @classmethod
    def of(cls, evidence: Evidence, received: Received, offer: int, reference: int) -> Self:
        uptake = evidence.of_other(received.name)
        views = {
            Score.OUTCOME: evidence,
            Score.TREATED: uptake,
            Score.OUTCOME_IF_TREATED: evidence.of_other(OutcomeIfTreated(received).name),
        }
        columns: dict[object, np.ndarray] = {
            (score, is_offered): view.terms(offer if is_offered else reference).scores
            for score, view in views.items()
            for is_offered in (True, False)
        }
        assert uptake.predicted is not None
        is_drawn = uptake.predicted[:, offer] > uptake.predicted[:, reference]
        change = columns[Score.TREATED, True] - columns[Score.TREATED, False]
        columns |= {
            Score.DRAWN: change * is_drawn,
            Score.DETERRED: change * ~is_drawn,
            Score.ROWS: np.ones(len(change)),
        }
        sums = TermSums.of({name: one * evidence.sample.weight for name, one in columns.items()}, evidence.cluster)
        return cls(contrast(evidence, offer, reference), contrast(uptake, offer, reference), sums, evidence.scored_rows)

    @property
    def moments(self) -> Moments:
        return self.sums.units

    def mean(self, name: object) -> Statistic:
        return self.moments.mean(name) / self.moments.mean(Score.ROWS)

    def change(self, score: Score) -> Statistic:
        return self.mean((score, True)) - self.mean((score, False))

    @property
    def correlation(self) -> float:
        """Between the errors of the offer's two effects."""
        (first, shared), (_, second) = self.moments.covariance([self.change(Score.OUTCOME), self.change(Score.TREATED)])
        return float(np.clip(shared / np.sqrt(first * second), -1, 1)) if first > 0 and second > 0 else 0.0


class Totals(NamedTuple):
    practice: Tally
    offers: dict[int, OfferTotals]
    groups: dict[int, dict[int, OfferTotals]]  # By group and offer.


@dataclass(frozen=True, eq=False)
class OfferScorer:
    received: Received
    reference: int
    groups: Subgroups | None

    @property
    def columns(self) -> list[str]:
        return [self.groups.column] if self.groups else []

    def score(self, batch: Batch) -> Evidence:
        return batch.evidence

    def summarise(self, log: Log, evidence: Evidence) -> Totals:
        def by_offer(rows: Evidence) -> dict[int, OfferTotals]:
            offers = (one for one in range(len(log.actions)) if one != self.reference)
            return {offer: OfferTotals.of(rows, self.received, offer, self.reference) for offer in offers}

        parts = self.groups.parts(log, self.groups.of_rows(log.table), evidence) if self.groups else ()
        return Totals(practice_tally(evidence), by_offer(evidence), {group: by_offer(own) for group, _, own in parts})
