"""Learn a better policy from a log of past decisions, with honest evidence.

The names here are the public interface. They load on first use, so importing the package is instant.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from logged_bandits.base.errors import InputError as InputError
    from logged_bandits.base.estimate import Estimate as Estimate
    from logged_bandits.doses.shift import Shift as Shift
    from logged_bandits.effects.cfr import CFR as CFR
    from logged_bandits.effects.cfr import TARNet as TARNet
    from logged_bandits.effects.gp import CausalGP as CausalGP
    from logged_bandits.effects.meta import DRLearner as DRLearner
    from logged_bandits.effects.meta import RLearner as RLearner
    from logged_bandits.effects.meta import SLearner as SLearner
    from logged_bandits.effects.meta import TLearner as TLearner
    from logged_bandits.effects.meta import XLearner as XLearner
    from logged_bandits.effects.sparse import SparseEffects as SparseEffects
    from logged_bandits.evaluation.policy_kinds import Always as Always
    from logged_bandits.evaluation.policy_kinds import PolicyColumn as PolicyColumn
    from logged_bandits.evaluation.policy_kinds import PolicyPrefix as PolicyPrefix
    from logged_bandits.evaluation.policy_kinds import PolicyProbability as PolicyProbability
    from logged_bandits.evaluation.theory import bias_bound as bias_bound
    from logged_bandits.evaluation.theory import estimation_bound as estimation_bound
    from logged_bandits.evaluation.theory import h_divergence as h_divergence
    from logged_bandits.evaluation.theory import source_value as source_value
    from logged_bandits.evaluation.theory import target_value as target_value
    from logged_bandits.io.reading import read_table as read_table
    from logged_bandits.learners.dacpol import DACPOL as DACPOL
    from logged_bandits.learners.deep_treat import DeepTreat as DeepTreat
    from logged_bandits.learners.linear import LinearPolicy as LinearPolicy
    from logged_bandits.learners.multilabel import MultiLabelPOEM as MultiLabelPOEM
    from logged_bandits.learners.network import NetworkPolicy as NetworkPolicy
    from logged_bandits.learners.outcome import OutcomePolicy as OutcomePolicy
    from logged_bandits.learners.poem import POEM as POEM
    from logged_bandits.learners.poem import NormPOEM as NormPOEM
    from logged_bandits.learners.tree import TreePolicy as TreePolicy
    from logged_bandits.logs.log import Log as Log
    from logged_bandits.policies.effect_model import EffectModel as EffectModel
    from logged_bandits.policies.exploration import Decision as Decision
    from logged_bandits.policies.policy import Policy as Policy
    from logged_bandits.sequences.fixed import Sequence as Sequence
    from logged_bandits.trees.best import best_tree as best_tree
    from logged_bandits.workflows.diagnose import diagnose as diagnose
    from logged_bandits.workflows.effects import estimate_effects as estimate_effects
    from logged_bandits.workflows.evaluate import evaluate as evaluate
    from logged_bandits.workflows.export import export as export
    from logged_bandits.workflows.learn import learn_policy as learn_policy
    from logged_bandits.workflows.opening import load as load
    from logged_bandits.workflows.plan import plan as plan
    from logged_bandits.workflows.reading import read_log as read_log
    from logged_bandits.workflows.result import load_result as load_result

_NAMES = {
    "base.errors": ["InputError"],
    "base.estimate": ["Estimate"],
    "doses.shift": ["Shift"],
    "effects.cfr": ["CFR", "TARNet"],
    "effects.gp": ["CausalGP"],
    "effects.meta": ["DRLearner", "RLearner", "SLearner", "TLearner", "XLearner"],
    "effects.sparse": ["SparseEffects"],
    "evaluation.policy_kinds": ["Always", "PolicyColumn", "PolicyPrefix", "PolicyProbability"],
    "evaluation.theory": ["bias_bound", "estimation_bound", "h_divergence", "source_value", "target_value"],
    "io.reading": ["read_table"],
    "learners.dacpol": ["DACPOL"],
    "learners.deep_treat": ["DeepTreat"],
    "learners.linear": ["LinearPolicy"],
    "learners.multilabel": ["MultiLabelPOEM"],
    "learners.network": ["NetworkPolicy"],
    "learners.outcome": ["OutcomePolicy"],
    "learners.poem": ["NormPOEM", "POEM"],
    "learners.tree": ["TreePolicy"],
    "logs.log": ["Log"],
    "policies.effect_model": ["EffectModel"],
    "policies.exploration": ["Decision"],
    "policies.policy": ["Policy"],
    "sequences.fixed": ["Sequence"],
    "trees.best": ["best_tree"],
    "workflows.diagnose": ["diagnose"],
    "workflows.effects": ["estimate_effects"],
    "workflows.evaluate": ["evaluate"],
    "workflows.export": ["export"],
    "workflows.learn": ["learn_policy"],
    "workflows.opening": ["load"],
    "workflows.plan": ["plan"],
    "workflows.reading": ["read_log"],
    "workflows.result": ["load_result"],
}
_HOMES = {name: module for module, names in _NAMES.items() for name in names}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("logged-bandits")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
