"""From a tested regime to the policy that is saved, and its rules in words."""

from typing import cast

import numpy as np

from logged_bandits.base.disclosure import FEWEST_CASES, shared_by_many
from logged_bandits.base.wording import printable
from logged_bandits.options.declared import option_name
from logged_bandits.policies.policy import Policy
from logged_bandits.policies.tree_words import path_in_words
from logged_bandits.predictors.decision_tree import DecisionTree, leaves
from logged_bandits.predictors.linear import Constant
from logged_bandits.report.words import fallback_rule
from logged_bandits.sequences.log import UnitSource
from logged_bandits.sequences.order import OrderedRows, Schedule
from logged_bandits.sequences.scorers import ByStep
from logged_bandits.sequences.serving import RegimeRule
from logged_bandits.sequences.step_labels import is_calendar
from logged_bandits.sequences.testing import RegimeTest
from logged_bandits.tables.labels import written


def saved_regime(source: UnitSource, tested: RegimeTest) -> Policy:
    log, design, reader = source.held.log, source.design, source.reader.rows
    options = {name: value for name, value in design.options.items() if name not in ("unit", "step")}
    rule = RegimeRule(
        choice=tested.saved.rule,
        history=source.history,
        schedule=_for_serving(reader.schedule, source.held.rows),
        unit=design.unit,
        step=design.step,
        action=log.roles.action,
        outcome=log.roles.outcome,
        success=log.roles.success,
        outcome_labels=tuple(label for label, rows in log.census.outcome_labels.items() if rows >= FEWEST_CASES),
        needs_outcomes=reader.outcomes.measure != "final",
        follow=tested.follow,
        log_flags=tuple(part for name, value in options.items() for part in (option_name(name), _as_typed(value))),
    )
    methods = set(tested.saved.methods)
    return Policy.of(log, rule, method=methods.pop() if len(methods) == 1 else "mixed", rows=tested.saved_rows)


def _for_serving(schedule: Schedule, rows: OrderedRows) -> Schedule:
    """Without a step that few units had, which may be one case's date. New units begin on dates of their own."""
    if not schedule.is_kept:
        return schedule
    is_shared = shared_by_many(np.searchsorted(schedule.steps, rows.step), rows.unit, len(schedule.steps))
    is_date = is_calendar(rows.table, rows.step_column)
    return Schedule(schedule.steps[is_shared], schedule.has_one_start and bool(is_shared[0]) and not is_date)


def _as_typed(value: object) -> str:
    return (",".join(value) or "none") if isinstance(value, tuple) else written(value)


def rules_by_step(policy: Policy) -> str | None:
    """In words, if every stage's rule is a tree or one action."""
    regime = cast(RegimeRule, policy.rule)
    encoder = regime.history.named(policy.encoder, policy.actions, regime.action, regime.outcome)
    lines = []
    for stage, scorer in zip(regime.history.stages, cast(ByStep, regime.choice.scorer).scorers, strict=True):
        if not isinstance(scorer, DecisionTree | Constant):
            return None
        root = scorer.root if isinstance(scorer, DecisionTree) else int(scorer.values.argmax())
        lines.append(f"Steps {stage.first + 1} to {stage.end}" if stage.is_pooled else f"Step {stage.end}")
        for path, action in leaves(root):
            condition = f"If {path_in_words(path, encoder)}" if path else "For every unit"
            lines.append(f"  {condition}: {printable(policy.actions[action])}")
        if any(policy.gates):
            order = np.argsort(-(scorer.fallback if isinstance(scorer, DecisionTree) else scorer.values), kind="stable")
            lines.append(f"  {fallback_rule([policy.actions[one] for one in order], None)}")
    return "\n".join(lines)
