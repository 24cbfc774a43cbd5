"""The learners by name. A new one needs a module, and a line here."""

from logged_bandits.learners.base import Learner
from logged_bandits.learners.dacpol import DACPOL
from logged_bandits.learners.deep_treat import DeepTreat
from logged_bandits.learners.linear import LinearPolicy
from logged_bandits.learners.network import NetworkPolicy
from logged_bandits.learners.outcome import OutcomePolicy
from logged_bandits.learners.poem import POEM, NormPOEM
from logged_bandits.learners.tree import TreePolicy

LEARNERS: dict[str, type[Learner]] = {
    learner.name: learner
    for learner in (OutcomePolicy, LinearPolicy, NetworkPolicy, POEM, NormPOEM, DeepTreat, DACPOL, TreePolicy)
}
