"""What a result of sequences says."""

from dataclasses import dataclass
from typing import ClassVar

from logged_bandits.base.stored import Content
from logged_bandits.base.wording import counted, printable
from logged_bandits.inference.intervals import MOST_UNSUPPORTED_SHARE
from logged_bandits.report.effect_sentences import MOST_ACTIONS_IN_WORDS, changes_in_words
from logged_bandits.report.kind_words import Cite, OutcomeWords, Question, SpaceWords
from logged_bandits.report.methods import AIPW
from logged_bandits.report.sentences import evaluation_headline, policy_obstacles
from logged_bandits.report.tables import Table, policies, ratio_cell
from logged_bandits.report.words import (
    Statement,
    baseline,
    decimals_for,
    fine_percent,
    free_of_event,
    in_sentence,
    listed,
    number,
    outcome,
    shares,
    sign_shown,
    the_action,
    the_outcome,
)
from logged_bandits.sequences.tables import effect_curve, effect_table, has_immediate, how_taken, support_table

_THROUGHOUT = "Treatment regimes were evaluated by the sequentially doubly robust estimator"


def _where_followed(result: Content) -> str:
    if result["follow"] == 1:
        return ""
    return (
        f" The regime was tested only in part: it decided a random {fine_percent(result['follow'])} of the steps, and "
        "current practice decided the rest."
    )


def _learning_headline(result: Content) -> str:
    against = baseline(result)
    verdicts = {
        "better": f"Better than {against}.",
        "worse": f"No improvement shown: this regime did worse than {against}. Do not use it.",
        "unsupported": "This log cannot tell: too few units followed the regime. Read the warnings.",
        "not_shown": f"No improvement on {against} is shown.",
    }
    return verdicts[result["verdict"]] + _where_followed(result)


def _learning_statements(result: Content) -> list[Statement]:
    decimals = decimals_for(result["gain"])
    methods = listed(dict.fromkeys(result["methods_by_step"]))
    if result["test"] == "forward":
        test = (
            f"Out of sample, on {result['holdout_units']:,} units. The units were put in random order, and each block "
            "tested a regime learned from the units before it. The figures pool those tests. The saved regime was "
            "then learned from all units."
        )
    else:
        test = f"Learned on {result['training_units']:,} units and tested once on {result['holdout_units']:,} others. "
        test += (
            "The saved regime was then refitted on all units."
            if result["refit"]
            else "The saved regime is the tested one."
        )
    now = number(result["current_practice"]["value"], decimals)
    return [
        (
            "Regime",
            f"Choose {printable(result['action'])} at each step, from the unit's history (method: {methods}). On the "
            f"logged histories, it chooses {shares(result['action_shares'], of='steps')}. Current practice chose "
            f"{shares(result['logged_shares'], of='steps')}.",
        ),
        (
            "Value",
            f"{outcome(result)}: {in_sentence(result['value'], decimals)} under the regime, and {now} under current "
            "practice.",
        ),
        ("Gain", f"{in_sentence(result['gain'], signed=True)} over {baseline(result)}."),
        ("Validation", test),
    ]


def _evaluation_statements(result: Content) -> list[Statement]:
    together = " The gains' intervals are simultaneous: they hold for all the regimes at once." * (
        len(result["policies"]) > 1
    )
    return [
        (
            "Value",
            f"{outcome(result)} under each regime, by the sequentially doubly robust estimator. A gain above 0 is an "
            f"improvement.{together}",
        ),
        *policy_obstacles(result),
    ]


def _effects_headline(result: Content) -> str:
    def shown(key: str) -> str:
        labels = [label for label, one in result[key].items() if sign_shown(one)]
        labels.sort(key=lambda label: -abs(result[key][label]["value"] or 0))
        named = labels[:MOST_ACTIONS_IN_WORDS]
        rest = len(labels) - len(named)
        others = f"; the table shows {counted(rest, 'smaller effect')} too" if rest else ""
        return changes_in_words(result, result[key], named) + others

    compared = f"compared with {the_action(result, result['reference'])}"
    taken = "at every step" if result["follow"] == 1 else f"at a random {fine_percent(result['follow'])} of the steps"
    if found := shown("average_effects"):
        return f"Given {taken}, and {compared}, {found}."
    of_all = f"This log cannot tell the effect of giving one action {taken}, since too few units got that."
    regimes = result["support_by_step"][-1]["regimes"]
    if all(one["unsupported_share"] <= MOST_UNSUPPORTED_SHARE for one in regimes) and not _has_few_followers(result):
        of_all = f"Given {taken}, and {compared}, no action is shown to change {the_outcome(result)}."
    if found := shown("lasting_effects"):
        return f"{of_all} Given at a single step, and {compared}, {found}."
    return f"{of_all} No effect of a single step's action is shown."


def _has_few_followers(result: Content) -> bool:
    return any(one["code"] == "too_many_steps" for one in result["warnings"])


def _effects_statements(result: Content) -> list[Statement]:
    meaning = "Throughout means the action at every step."
    if result["follow"] < 1:
        share = fine_percent(result["follow"])
        meaning = f"In part means the action at a random {share} of the steps, and current practice at the rest."
    immediate = " The immediate effect is on that step's outcome alone." * has_immediate(result)
    ratios = "; ".join(
        f"{ratio_cell(one).text} for {the_action(result, label)}"
        for label, one in result.get("risk_ratios", {}).items()
        if one["value"] is not None
    )
    return [
        (
            "Value",
            f"{outcome(result)}. Effects are differences from {the_action(result, result['reference'])}. {meaning}",
        ),
        (
            "One step",
            "The lasting effect is the effect of one step's action on all the outcomes still to come, with the later "
            f"actions left to current practice.{immediate} Effects of one step are means over the rows at which both "
            "actions were available.",
        ),
        ("Support", f"The effective number of units that kept to each action to the last step: {_followers(result)}."),
        *[("Risk ratio", f"Of the event, for the action taken {how_taken(result)}: {ratios}.")] * bool(ratios),
    ]


def _followers(result: Content) -> str:
    _, *regimes = result["support_by_step"][-1]["regimes"]  # The first is current practice.
    return listed((f"{number(one['effective_units'], 0)} for {one['name']}" for one in regimes), 8)


def _diagnosis_headline(result: Content) -> str:
    if whole := [
        label for label, share in result["testable_follow"].items() if share == 1 and _is_supported(result, label)
    ]:
        name = printable(result["action"])
        others = [label for label in result["testable_follow"] if label not in whole]
        but = f" It cannot for {name} = {listed(others, 8)}, which too few units kept to." * bool(others)
        return f"This log can test giving one action at every step, for {name} = {listed(whole, 8)}.{but}"
    return (
        "Too few units kept to one action for this log to test an action at every step. It can test the effect of a "
        "single step, a regime that is near current practice, or a regime that is followed in part (--follow)."
    )


def _is_supported(result: Content, label: str) -> bool:
    last = result["support_by_step"][-1]["regimes"]
    return any(one["name"] == f"always {label}" and one["unsupported_share"] <= MOST_UNSUPPORTED_SHARE for one in last)


def _diagnosis_statements(result: Content) -> list[Statement]:
    text = (
        "Effective units are the effective sample size of the units that have followed a regime so far, after "
        "weighting."
    )
    if in_part := [f"{share:g} for {label}" for label, share in result["testable_follow"].items() if share < 1]:
        text += f" The largest --follow that keeps the weights stable is {listed(in_part, 8)}."
    return [("Support", text)]


def _of_values(result: Content, cite: Cite) -> list[str]:
    sentences = [f"{_THROUGHOUT}{cite('sequential')}, with one term for each unit."]
    if not result["own_models"]["outcome_model"]:
        sentences.append(
            "Any part of an estimate that came from weights beyond the square root of the number of units was shrunk "
            f"towards zero{cite('truncation')}; intervals used the full weights."
        )
    if result["follow"] < 1:
        sentences.append(
            f"At each step the regime decided with probability {result['follow']:g}, and current practice otherwise."
        )
    return sentences


def _of_learning(result: Content, cite: Cite) -> list[str]:
    test = f"It was validated once, on {result['holdout_units']:,} other units."
    if result["test"] == "forward":
        test = f"Validation was sequential over units{cite('forward')}; the final regime was learned from all of them."
    return ["We learned a dynamic treatment regime by backward induction.", test, *_of_values(result, cite)]


def _of_effects(result: Content, cite: Cite) -> list[str]:
    single = f"The effects of single steps were estimated by {AIPW}{cite('aipw')}, with errors clustered on the unit."
    return [*_of_values(result, cite), single]


_PAGE = "sequences/regimes.html"


@dataclass(frozen=True)
class SequenceWords(SpaceWords):
    questions: ClassVar = {
        "learn": Question(_learning_headline, _learning_statements, methods=_of_learning, template=_PAGE),
        "evaluate": Question(
            lambda result: evaluation_headline(result) + _where_followed(result),
            _evaluation_statements,
            lambda result: [policies(result, "Regime")],
            _of_values,
            _PAGE,
        ),
        "effects": Question(
            _effects_headline, _effects_statements, lambda result: [effect_table(result)], _of_effects, _PAGE, "Finding"
        ),
        "diagnose": Question(
            _diagnosis_headline, _diagnosis_statements, lambda result: [support_table(result)], template=_PAGE
        ),
    }
    references: ClassVar = {
        "sequential": "Díaz I, Williams N, Hoffman KL, Schenck EJ. Nonparametric causal effects based on longitudinal "
        "modified treatment policies. J Am Stat Assoc 2023;118(542):846-857.",
        "truncation": "Ionides EL. Truncated importance sampling. J Comput Graph Stat 2008;17(2):295-311.",
    }
    can_be_monitored = False

    def subject(self) -> str:
        result = self.result
        return f"{counted(result['units'], 'unit')} · {counted(result['steps'], 'step')} · {super().subject()}"

    def unconfounded(self) -> str:
        return (
            "No unmeasured confounding at any step (sequential exchangeability): a unit's features, actions and "
            "outcomes so far include everything that influenced both the action and the later outcomes. The log "
            "cannot confirm this."
        )

    def assumptions(self) -> list[str]:
        lost = (
            "Loss to follow-up is independent: given their histories, the units that were lost would have fared like "
            "those still followed."
        )
        within = "A unit that was censored within a row had not just come to its next decision."
        facts = self.result["sequence"]
        return [lost, *[within] * bool(facts["event"])] if facts["lost_units"] else []

    def statements(self) -> list[Statement]:
        result, facts = self.result, self.result["sequence"]
        text = (
            f"{result['units']:,} values of {printable(facts['unit'])}, with up to {counted(result['steps'], 'step')} "
            "each."
        )
        if facts["lost_units"]:
            text += f" {facts['lost_units']:,} were lost to follow-up, which is adjusted for."
        return [("Units", text)]

    def has_immediate(self) -> bool:
        return has_immediate(self.result)

    def support_table(self) -> Table:
        return support_table(self.result, in_full=True)

    def effect_curves(self) -> list[tuple[str, tuple[list[float], ...]]]:
        """Each chart's title, and its steps, values and limits."""
        kinds = {"immediate_effects": "Immediate", "lasting_effects": "Lasting"}
        curves = [
            (f"{kind} effect of {label}", effect_curve(self.result, key, label))
            for label in list(self.result["lasting_effects"])[: self.most_named]
            for key, kind in kinds.items()
        ]
        return [(title, curve) for title, curve in curves if len(curve[0]) > 1]


@dataclass(frozen=True)
class ReturnWords(OutcomeWords):
    """What a whole unit earns."""

    def name(self) -> str:
        result, facts = self.result, self.result["sequence"]
        if facts["event"]:
            return free_of_event(result, facts)
        if facts["measure"] == "total":
            return f"Total of {self.column()} per unit" + f", discounted by {facts['discount']:g} a step" * (
                facts["discount"] < 1
            )
        return f"{super().name()} at the end"

    def is_proportion(self) -> bool:
        measure = self.result["sequence"]["measure"]
        return measure == "survival" or (measure == "final" and super().is_proportion())
