"""The one table of options that do not combine, and of those that need another. The manual's tables come from it.

An entry is a flag, a Python keyword, a command, `fit` for a learner's own, or `--method` with or without a name.
"""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from logged_bandits.base.errors import InputError
from logged_bandits.options.declared import option_name


class Refusal(NamedTuple):
    option: str
    others: str  # Parted by spaces. Any one of them is refused with the option.
    fault: str  # `{}` stands for that one.
    cure: str
    only_in: str = ""  # A command.
    unless_method: str = ""


_WITH_ITEMS = "{} does not combine with a catalogue"
_WITH_AMOUNTS = "{} does not combine with --dose"
_AS_BANDS = "Leave it out, or group the amounts into a few bands and read those as the actions."
_OF_EACH_ACTION = "--propensity-prefix --available-prefix --propensity-of"
COLUMN_OPTIONS = f"--action --outcome --propensity {_OF_EACH_ACTION} --success --weight --event --allowed-prefix"
_OWN_MODELS = "outcome_model propensity_model"
_LIMITS = "--budget --capacity --at-most --at-least"

REFUSALS = (
    Refusal(
        "--propensity", "--propensity-prefix", "--propensity does not combine with {}", "Give one of them, not both."
    ),
    Refusal(
        "propensity_model",
        "--propensity --propensity-prefix",
        "With {}, propensity_model would not be used",
        "Leave one out.",
    ),
    Refusal("--gamma", "--randomised", "--gamma does not apply to a trial", "Leave out it or --randomised."),
    Refusal(
        "--method",
        _LIMITS,
        "--method cannot honour {}, which needs expected outcomes",
        "Use auto or outcome.",
        unless_method="auto outcome",
    ),
    Refusal(
        "--cautious",
        f"{_LIMITS} --allowed-prefix",
        "--cautious cannot honour {}, since current practice need not",
        "Leave one out.",
    ),
    Refusal(
        "--cautious",
        "--decide-on --outcome-worth",
        "--cautious with {} needs --method tree",
        "Use that, or leave one out.",
        unless_method="tree",
    ),
    Refusal(
        "--items", "--event --allowed-prefix --dose", _WITH_ITEMS, "Leave out it, or --items, --candidates and --slot."
    ),
    Refusal(
        "--items",
        _OF_EACH_ACTION,
        _WITH_ITEMS,
        "Give the shown item's --propensity, and the items on offer with --candidates.",
    ),
    Refusal(
        "--items",
        "--cost --budget --capacity --outcome-worth --cautious",
        _WITH_ITEMS,
        "Leave it out, and take any cost off the outcome beforehand.",
    ),
    Refusal("--items", "--also --at-most --at-least", _WITH_ITEMS, "Give each outcome a run of its own."),
    Refusal("--items", _OWN_MODELS, _WITH_ITEMS, "It fits a model for each action, so leave it out."),
    Refusal("--items", "effects", _WITH_ITEMS, "To compare two items, use evaluate --always A --against B."),
    Refusal(
        "--items",
        "--method",
        _WITH_ITEMS,
        "Use auto, outcome, poem or dacpol.",
        unless_method="auto outcome poem dacpol",
    ),
    Refusal("--dose", f"--event {_OF_EACH_ACTION} --allowed-prefix --format", _WITH_AMOUNTS, _AS_BANDS),
    Refusal("--dose", "--capacity --at-most --at-least --cautious", _WITH_AMOUNTS, _AS_BANDS),
    Refusal("--dose", f"{_OWN_MODELS} outcome_predictions", _WITH_AMOUNTS, _AS_BANDS),
    Refusal("--dose", "--policy-probability", _WITH_AMOUNTS, "Give the policy's amounts in a column."),
    Refusal("--dose", "plan", _WITH_AMOUNTS, "Group the amounts into a few bands, and read those as the actions."),
    Refusal("--dose", "fit", _WITH_AMOUNTS, "Use learn_policy or estimate_effects."),
    Refusal("--dose", "--method", _WITH_AMOUNTS, "Use auto or outcome.", "learn", unless_method="auto outcome"),
    Refusal(
        "--dose",
        "--method --reference --gamma --holdout --no-refit",
        _WITH_AMOUNTS,
        "Leave it out: effects then gives one curve, and no model of each case.",
        "effects",
    ),
    Refusal(
        "--event", "--outcome-range", "With --event, the horizon sets the outcome's range", "Leave out --outcome-range."
    ),
    Refusal(
        "--event",
        "plan",
        "plan cannot take --event",
        "Give as --outcome whether the event happened by some time, for cases that were all followed so far.",
    ),
    Refusal(
        "--format", "--items", "--format lists each event's items itself", "Leave out --items, --candidates and --slot."
    ),
    Refusal(
        "--format",
        COLUMN_OPTIONS,
        "--format says itself which column is what, so it does not combine with {}",
        "Leave that out.",
        "read_log",
    ),
)
# An option, and what needs it.
NEEDED_BY = {
    "--dose": ("--dose-range --bandwidth --shift", "which says that the action is an amount"),
    "--event": ("--horizon --measure --censored", "the column that says how each case's observation ended"),
    "--horizon": ("--event", "the time at which to judge, in the units of --outcome"),
}


def check_combination(command: str, options: Mapping[str, Any]) -> None:
    if message := refusal(command, options):
        raise InputError(message)


def refusal(command: str, options: Mapping[str, Any]) -> str | None:
    """`options` has, by keyword, those that were given a value other than their default."""
    empty = {keyword for keyword, value in options.items() if isinstance(value, dict | list | tuple) and not value}
    given = {option_name(keyword, options[keyword]) for keyword in options.keys() - empty} | {command}
    given |= {"--items"} if given & {"--candidates", "--slot"} else set()
    method = options.get("method", "auto")
    for one in REFUSALS:
        applies = one.only_in in ("", command) and method not in one.unless_method.split()
        if applies and one.option in given and (other := _first(one.others, given)):
            return re.sub("^--method", lambda _: f"--method {method}", f"{one.fault.format(other)}. {one.cure}")
    for needed, (others, role) in NEEDED_BY.items():
        if needed not in given and (other := _first(others, given)):
            return f"{other} needs {needed}, {role}."
    return None


def _first(entries: str, given: set[str]) -> str | None:
    return next((entry for entry in entries.split() if entry in given), None)


def refuse_unused(reason: str, **given: bool) -> None:
    """Refuse the first option that was given. `reason` is a clause that says why it would have no effect."""
    if name := next((name for name, is_given in given.items() if is_given), None):
        raise InputError(f"{option_name(name)} would have no effect: {reason}. Leave it out.")
