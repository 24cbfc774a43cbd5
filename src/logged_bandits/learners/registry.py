"""The learners by name. A new one needs a module, and a line here."""

from logged_bandits.learners.base import Learner
from logged_bandits.learners.linear import LinearPolicy
from logged_bandits.learners.outcome import OutcomePolicy

LEARNERS: dict[str, type[Learner]] = {learner.name: learner for learner in (OutcomePolicy, LinearPolicy)}
