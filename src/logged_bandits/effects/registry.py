"""The effect learners by name. A new one needs a module, and a line here: the command line and `auto` read this."""

from typing import TYPE_CHECKING

from logged_bandits.methods.registry import Registry

if TYPE_CHECKING:
    from logged_bandits.effects.base import EffectLearner

EFFECT_LEARNERS: "Registry[EffectLearner]" = Registry(
    "logged_bandits.effects",
    {
        "auto": "auto.StackedEffects",
        "gp": "gp.CausalGP",
        "cfr": "cfr.CFR",
        "tarnet": "cfr.TARNet",
        "sparse": "sparse.SparseEffects",
        "s": "meta.SLearner",
        "t": "meta.TLearner",
        "x": "meta.XLearner",
        "r": "meta.RLearner",
        "dr": "meta.DRLearner",
    },
)
