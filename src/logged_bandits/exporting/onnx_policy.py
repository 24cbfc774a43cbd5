"""A policy over labelled actions as an ONNX model that decides as `predict` does."""

import json
from importlib.metadata import version
from typing import Any, cast

import numpy as np
from onnx import helper

from logged_bandits.base.errors import InputError
from logged_bandits.exporting.features import Inputs
from logged_bandits.exporting.graph import DOUBLE, IR_VERSION, OPSETS, TEXT, Graph, Tensor
from logged_bandits.exporting.predictors import Scorer, softmax
from logged_bandits.exporting.served import Served
from logged_bandits.logs.feature import Feature
from logged_bandits.logs.text_feature import TextFeature
from logged_bandits.policies.regions import Condition
from logged_bandits.policies.rule import Caution, Rule
from logged_bandits.predictors.decision_tree import DecisionTree
from logged_bandits.tables.served_columns import RECOMMENDED_ACTION
from logged_bandits.tables.units import FRACTION

PROBABILITIES = "probabilities"


def onnx_model(served: Served) -> Any:
    policy, rule = served.policy, served.rule
    _check_columns(served)
    graph = Graph.beside(served.columns)
    inputs = Inputs(graph)
    x = inputs.encoded(policy.encoder)
    priced = [one for one in policy.costs if isinstance(one, str) and rule.prices and rule.prices.per_cost]
    costs = {name: inputs.cost(name) for name in priced}
    available = _available(served, inputs)
    scorer = Scorer(_zeros(inputs) if x is None else x, len(policy.encoder.columns))
    rewards = _net_rewards(served, scorer, available, costs)

    outputs = {}
    if rule.mixes_actions:
        assert rule.prices is not None
        outputs[PROBABILITIES] = softmax(rewards / rule.prices.temperature)
        action = _drawn(outputs[PROBABILITIES])
    else:
        action = rewards.then("ArgMax", axis=1)
    if rule.guard:
        action = _defers(rule, scorer, action, available).where(np.array(len(policy.actions)), action)
    labels = graph.apply("Gather", [*policy.actions, policy.deferral], action)
    for unreadable in inputs.unreadable:
        labels = unreadable.where("", labels)
    return _model(served, inputs, {RECOMMENDED_ACTION: labels.then("Squeeze", np.array([1])), **outputs})


def inputs_of(model: Any) -> list[dict[str, str]]:
    kinds = {DOUBLE: "double", TEXT: "string"}
    inputs = model.graph.input
    return [
        {"name": one.name, "type": kinds[one.type.tensor_type.elem_type], "meaning": one.doc_string} for one in inputs
    ]


def _check_columns(served: Served) -> None:
    for feature in served.policy.encoder.features:
        if type(feature) not in (Feature, TextFeature):
            raise InputError(f"Feature {feature.name!r} holds lists, which ONNX cannot take. Serve it with predict.")
    outputs = {"", RECOMMENDED_ACTION, *[PROBABILITIES] * served.rule.mixes_actions}
    if (clash := next((name for name in served.columns if name in outputs), None)) is not None:
        raise InputError(f"An ONNX input cannot be named {clash!r}. Rename that column of the log, and learn again.")


def _zeros(inputs: Inputs) -> Tensor:
    """(n, 1). A graph without any input gives one decision."""
    if not inputs.kinds:
        return inputs.graph.constant(0.0)
    return Tensor(inputs.graph, next(iter(inputs.kinds))).then("Shape").then("ConstantOfShape", value=np.zeros(1))


def _available(served: Served, inputs: Inputs) -> Tensor:
    """(n, k) bool, or (1, k) if no column closes an action."""
    graph = inputs.graph
    available = graph.constant(served.is_open[None])
    for action, names in enumerate(served.gates):
        for name in names:
            available &= inputs.says_yes(name) | (np.arange(len(served.gates)) != action)
    if any(served.gates):
        inputs.unreadable.append(~available.any())
    return available


def _net_rewards(served: Served, scorer: Scorer, available: Tensor, costs: dict[str, Tensor]) -> Tensor:
    rule = served.rule
    if rule.avoided.any():
        usual = available & ~rule.avoided
        available = usual | (available & ~usual.any())
    rewards = scorer.of(rule.scorer)
    rewards = rewards if rule.sign > 0 else rewards.then("Neg")
    if rule.prices:
        sources = served.policy.costs or (0.0,)
        charged = scorer.x.graph.constant([0.0 if isinstance(one, str) else float(one) for one in sources])
        for name, cost in costs.items():
            charged += cost * np.array([one == name for one in sources], float)
        rewards = rewards - charged * float(rule.prices.per_cost) - rule.prices.per_action
    closes_some = rule.avoided.any() or any(served.gates) or not served.is_open.all()
    return available.where(rewards, -np.inf) if closes_some else rewards


def _drawn(probabilities: Tensor) -> Tensor:
    """Afresh on each call, as `decide` does without a unit. Identical cases must not all get one action."""
    running = probabilities.then("CumSum", np.array(1))
    total = running.reduced("Max")
    return (running > total.then("RandomUniformLike") * total).to_double().then("ArgMax", axis=1)


def _defers(rule: Rule, scorer: Scorer, chosen: Tensor, available: Tensor) -> Tensor:
    if isinstance(rule.guard, DecisionTree):
        return scorer.leaf(rule.guard.root) >= len(rule.avoided)
    caution = cast(Caution, rule.guard)

    def of_chosen(values: Tensor) -> Tensor:
        return values.then("GatherElements", chosen, axis=1)

    propensities = softmax(available.where(scorer.of(caution.logits), -np.inf))
    rewards = scorer.of(caution.outcomes) * caution.sign
    gain = of_chosen(rewards) - (propensities * rewards).reduced("Sum")
    defers = (of_chosen(propensities) < float(caution.least_propensity)) | (gain <= float(caution.margin))
    for gap in caution.gaps:
        covers = chosen.then("Equal", np.array(gap.action))
        for condition in gap.conditions:
            covers &= _holds(condition, scorer.x)
        defers |= covers
    return defers


def _holds(condition: Condition, x: Tensor) -> Tensor:
    """Any comparison with a gap is false."""
    values, threshold = x.columns([condition.column]), float(condition.threshold)
    if condition.holds_if_missing:
        return ~(values <= threshold if condition.above else values > threshold)
    return values > threshold if condition.above else values <= threshold


def _model(served: Served, inputs: Inputs, outputs: dict[str, Tensor]) -> Any:
    graph, policy = inputs.graph, served.policy
    graph.nodes += [helper.make_node("Identity", [tensor.name], [name]) for name, tensor in outputs.items()]
    features = {feature.name: feature for feature in (*policy.cost_columns, *policy.encoder.features)}
    used = {name for node in graph.nodes for name in node.input}
    rows = "n" if inputs.kinds else 1
    shapes = {RECOMMENDED_ACTION: (TEXT, [rows]), PROBABILITIES: (DOUBLE, [rows, len(policy.actions)])}
    content = helper.make_graph(
        graph.nodes,
        "policy",
        [
            helper.make_tensor_value_info(name, kind, [rows, 1], _meaning(features.get(name)))
            for name, kind in inputs.kinds.items()
        ],
        [helper.make_tensor_value_info(name, *shapes[name]) for name in outputs],
        [one for one in graph.constants if one.name in used],  # A runtime warns of any other.
    )
    model = helper.make_model(
        content,
        opset_imports=[helper.make_opsetid(*one) for one in OPSETS.items()],
        ir_version=IR_VERSION,
        producer_name="logged-bandits",
        producer_version=version("logged-bandits"),
    )
    helper.set_model_props(model, {"actions": json.dumps(policy.actions), "method": policy.method})
    return model


def _meaning(feature: Feature | None) -> str:
    if feature is None:
        return "1 or 0, or yes or no"
    if isinstance(feature, TextFeature):
        return "free text"
    if feature.kind == "number":
        return (
            "a fraction, so 0.05 for 5%"
            if feature.unit == FRACTION
            else f"a number in {feature.unit}"
            if feature.unit
            else "a number"
        )
    return "a date in ISO 8601" if feature.kind == "date" else "a label"
