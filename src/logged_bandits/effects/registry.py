"""The effect learners by name. A new one needs a module, and a line here."""

from logged_bandits.effects.auto import StackedEffects
from logged_bandits.effects.base import EffectLearner
from logged_bandits.effects.cfr import CFR, TARNet
from logged_bandits.effects.gp import CausalGP
from logged_bandits.effects.meta import DRLearner, RLearner, SLearner, TLearner, XLearner

EFFECT_LEARNERS: dict[str, type[EffectLearner]] = {
    learner.name: learner
    for learner in (StackedEffects, CausalGP, CFR, TARNet, DRLearner, RLearner, XLearner, TLearner, SLearner)
}
