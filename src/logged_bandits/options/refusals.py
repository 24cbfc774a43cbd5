"""The one table of options that do not combine, and of those that need another. The manual's tables come from it.

An entry is a flag, a Python keyword, a command, `fit` for a learner's own, or `--method` with or without a name.
"""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from logged_bandits.base.errors import InputError
from logged_bandits.options.declared import option_name


class Refusal(NamedTuple):
    option: str
    others: str  # Parted by spaces. Any one of them is refused with the option.
    fault: str  # Here and in the cure, `{}` stands for that one.
    cure: str
    only_in: str = ""  # A command.
    unless_method: str = ""


_WITH_ITEMS = "{} does not combine with a catalogue."
_WITH_AMOUNTS = "{} does not combine with --dose."
_TAKES_NO_AMOUNTS = "{} cannot take --dose."
_WITH_STEPS = "{} does not combine with --step."
_AS_BANDS = "Leave it out, or group the doses into a few bands and read those as the actions."
_OF_EACH_ACTION = "--propensity-prefix --available-prefix --propensity-of"
_OWN_MODELS = "outcome_model propensity_model"
_LIMITS = "--budget --capacity --at-most --at-least"
# Left empty, these ask for nothing. An empty --decide-on, though, is the tightest limit.
_OFF_IF_EMPTY = {"also", "cost", "capacity", "at_most", "at_least"}
COLUMN_OPTIONS = f"--action --outcome --propensity {_OF_EACH_ACTION} --success --weight --event --allowed-prefix"

REFUSALS = (
    Refusal("--propensity", "--propensity-prefix", "Give --propensity or {}, not both.", "Leave one out."),
    Refusal(
        "propensity_model",
        "--propensity --propensity-prefix",
        "With {}, propensity_model would not be used.",
        "Leave one out.",
    ),
    Refusal("--step", "--dose --items --format", _WITH_STEPS, "Give the actions as a few labels in a table."),
    Refusal("--step", "--cluster --time", _WITH_STEPS, "Leave it out: --unit and --step take its place."),
    Refusal("--step", "--weight --count", _WITH_STEPS, "Leave it out, and give each unit its own rows."),
    Refusal("--step", "--allowed-prefix", _WITH_STEPS, "If the log keeps to those columns, give --available-prefix."),
    Refusal("--step", "--also --by", _WITH_STEPS, "Analyse each outcome, or each group, separately."),
    Refusal(
        "--step",
        f"--missing-outcomes --cost {_LIMITS} --outcome-worth --cautious --decide-on --gamma --estimator "
        "--monitor --adaptive --policy-probability --scores outcome_predictions",
        _WITH_STEPS,
        "Leave it out.",
    ),
    Refusal("--step", "plan fit", "{} cannot take --step.", "Use learn, evaluate, effects or diagnose."),
    Refusal(
        "--step",
        "--method",
        "{} cannot take --step.",
        "Use auto, outcome, linear or tree.",
        "learn",
        unless_method="auto outcome tree linear",
    ),
    Refusal(
        "--step",
        "--method --holdout --no-refit",
        "{} would have no effect: with --step, effects fits no model of each case's effect.",
        "Leave it out.",
        "effects",
    ),
    Refusal("--entry", "--step --treated-at", "{} does not combine with --entry.", "Leave one out."),
    Refusal(
        "--treated-at",
        f"--step --propensity {_OF_EACH_ACTION} --randomised --adaptive",
        "{} does not combine with --treated-at, which estimates the probabilities of starting treatment itself.",
        "Leave one out.",
    ),
    *(
        Refusal(one, "--count --sample-rows --monitor fit", f"{{}} does not combine with {one}.", "Leave it out.")
        for one in ("--entry", "--treated-at")
    ),
    Refusal(
        "--instrument",
        "--step --event --dose --items --format",
        "{} does not combine with --instrument.",
        "For the offer's effect alone, give the instrument as --action.",
    ),
    Refusal("--instrument", "fit", "{} cannot take --instrument.", "Use learn_policy or estimate_effects."),
    Refusal(
        "--instrument",
        "--method --holdout --no-refit --gamma --also",
        "{} does not combine with --instrument in effects.",
        "Leave it out, and analyse any other outcome separately.",
        "effects",
    ),
    Refusal(
        "--event",
        "--max-steps --finished --discount",
        "With --event, the horizon says when a unit has finished.",
        "Leave out {}.",
    ),
    Refusal(
        "--gamma", "--randomised", "--gamma does not apply to a trial.", "Leave out either --gamma or --randomised."
    ),
    Refusal(
        "--method",
        _LIMITS,
        "--method cannot honour {}.",
        "Use auto, outcome or tree.",
        unless_method="auto outcome tree",
    ),
    Refusal(
        "--time-limit",
        _LIMITS,
        "--time-limit would have no effect: under {}, the search for a tree does a fixed amount of work.",
        "Leave it out.",
    ),
    Refusal(
        "--cautious",
        f"{_LIMITS} --allowed-prefix",
        "--cautious cannot honour {}: it leaves some cases to current practice, which may break that limit.",
        "Leave one out.",
    ),
    Refusal(
        "--cautious",
        "--decide-on --outcome-worth",
        "--cautious with --decide-on or --outcome-worth needs --method tree.",
        "Use that, or leave one out.",
        unless_method="tree",
    ),
    Refusal(
        "--items",
        "--event --allowed-prefix",
        _WITH_ITEMS,
        "Leave it out, or leave out --items, --candidates and --slot.",
    ),
    Refusal("--items", "--dose", _WITH_ITEMS, "Leave one out."),
    Refusal(
        "--items",
        _OF_EACH_ACTION,
        _WITH_ITEMS,
        "Give the shown item's --propensity, and the items on offer as --candidates.",
    ),
    Refusal(
        "--items",
        "--cost --budget --capacity --outcome-worth --cautious",
        _WITH_ITEMS,
        "Leave it out, and take any cost off the outcome beforehand.",
    ),
    Refusal("--items", "--also --at-most --at-least", _WITH_ITEMS, "Analyse each outcome separately."),
    Refusal("--items", _OWN_MODELS, _WITH_ITEMS, "It fits a model for each action, so leave it out."),
    Refusal(
        "--items",
        "effects",
        "effects cannot take a catalogue: it models each action on its own.",
        "Leave out --items, --candidates and --slot or, to compare two items, use evaluate --always A --against B.",
    ),
    Refusal(
        "--items",
        "--method",
        "{} cannot take a catalogue.",
        "Use auto, outcome, poem or dacpol.",
        unless_method="auto outcome poem dacpol",
    ),
    Refusal("--dose", f"--event {_OF_EACH_ACTION} --allowed-prefix", _WITH_AMOUNTS, _AS_BANDS),
    Refusal("--dose", "--format", _WITH_AMOUNTS, "Leave one out."),
    Refusal(
        "--dose",
        f"--capacity --at-most --at-least --cautious {_OWN_MODELS} outcome_predictions",
        _WITH_AMOUNTS,
        _AS_BANDS,
    ),
    Refusal("--dose", "--policy-probability", _WITH_AMOUNTS, "Give the policy's amounts in a column."),
    Refusal("--dose", "plan", _TAKES_NO_AMOUNTS, "Group the doses into a few bands, and read those as the actions."),
    Refusal("--dose", "fit", _TAKES_NO_AMOUNTS, "Use learn_policy or estimate_effects."),
    Refusal("--dose", "--method", _TAKES_NO_AMOUNTS, "Use auto or outcome.", "learn", unless_method="auto outcome"),
    Refusal("--dose", "--method", _TAKES_NO_AMOUNTS, "Leave it out.", "effects"),
    Refusal("--dose", "--reference --gamma", _WITH_AMOUNTS, _AS_BANDS, "effects"),
    Refusal(
        "--dose",
        "--holdout --no-refit",
        "{} would have no effect: with --dose, effects fits no model of each case's effect.",
        "Leave it out.",
        "effects",
    ),
    Refusal(
        "--event",
        "--outcome-range",
        "With --event, the horizon sets the outcome's range.",
        "Leave out --outcome-range.",
    ),
    Refusal(
        "--event",
        "plan",
        "plan cannot take --event: the next log's follow-up is unknown.",
        "Give as --outcome whether the event happened by some time, for cases that were all followed until then.",
    ),
    Refusal(
        "--format",
        "--items",
        "--format lists each event's items itself.",
        "Leave out --items, --candidates and --slot.",
    ),
    Refusal(
        "--format",
        COLUMN_OPTIONS,
        "With --format, the file itself says what the action, the outcome and the propensity are.",
        "Leave out {}.",
        "read_log",
    ),
)
# An option, and what needs it.
NEEDED_BY = {
    "--dose": ("--dose-range --bandwidth --shift", "which says that the action is an amount"),
    "--event": (
        "--horizon --measure --censored --entry --treated-at",
        "the column that says how each case's observation ended",
    ),
    "--unit": ("--step", "the column of the patient or user that each row belongs to"),
    "--step": (
        "--max-steps --finished --discount --follow --sequence",
        "the column that puts each unit's rows in order",
    ),
    "--step or --entry": ("--unit", "the column that puts each unit's rows in order"),
    "--treated-at": ("--grace", "the column of the time at which each case was treated"),
    "--grace": ("--treated-at", "the time by which the treatment is to start"),
    "--time": ("--adaptive", "the column that puts the rows in order"),
    "--horizon": ("--event", "the time at which to judge, in the units of --outcome"),
}


def check_combination(command: str, options: Mapping[str, Any]) -> None:
    if message := refusal(command, options):
        raise InputError(message)


def refusal(command: str, options: Mapping[str, Any]) -> str | None:
    """`options` has, by keyword, those that were given a value other than their default.

    For a learner's own `fit`, `command` is that word and the command that the learner serves.
    """
    empty = {keyword for keyword, value in options.items() if isinstance(value, Mapping | Sequence) and not value}
    given = {option_name(keyword, options[keyword]) for keyword in options.keys() - (empty & _OFF_IF_EMPTY)}
    given |= set(command.split())
    given |= {"--items"} if given & {"--candidates", "--slot"} else set()
    if "--step" in given and "--event" not in given:  # The design then checks the measure itself.
        given.discard("--measure")
    method = options.get("method", "auto")
    for one in REFUSALS:
        applies = (not one.only_in or one.only_in in given) and method not in one.unless_method.split()
        if applies and one.option in given and (other := _first(one.others, given)):
            return re.sub("^--method", lambda _: f"--method {method}", f"{one.fault} {one.cure}".format(other))
    for needed, (others, role) in NEEDED_BY.items():
        if given.isdisjoint(needed.split()) and (other := _first(others, given)):
            of_steps = other == "--measure" and options["measure"] in ("total", "final")
            return f"{other} needs {'--unit and --step' if of_steps else f'{needed}, {role}'}."
    return None


def _first(entries: str, given: set[str]) -> str | None:
    return next((entry for entry in entries.split() if entry in given), None)


def refuse_unused(reason: str, **given: bool) -> None:
    """Refuse the first option that was given. `reason` is a clause that says why it would have no effect."""
    if name := next((name for name, is_given in given.items() if is_given), None):
        raise InputError(f"{option_name(name)} would have no effect: {reason}. Leave it out.")
