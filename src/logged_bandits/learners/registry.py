"""The policy learners by name. A new one needs a module, and a line here: the command line and `auto` read this."""

from typing import TYPE_CHECKING

from logged_bandits.methods.registry import Registry

if TYPE_CHECKING:
    from logged_bandits.learners.base import Learner

LEARNERS: "Registry[Learner]" = Registry(
    "logged_bandits.learners",
    {
        "outcome": "outcome.OutcomePolicy",
        "linear": "linear.LinearPolicy",
        "network": "network.NetworkPolicy",
        "poem": "poem.POEM",
        "norm-poem": "poem.NormPOEM",
        "deep-treat": "deep_treat.DeepTreat",
        "dacpol": "dacpol.DACPOL",
        "tree": "tree.TreePolicy",
    },
)
