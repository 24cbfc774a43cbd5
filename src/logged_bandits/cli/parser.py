"""The commands, and which options each takes. Nothing heavy is imported here, so `--help` is instant."""

import argparse
import os
import re
from pathlib import Path
from typing import Any, NoReturn

from logged_bandits.base.errors import InputError
from logged_bandits.base.wording import PER_UNIT
from logged_bandits.effects.registry import EFFECT_LEARNERS
from logged_bandits.learners.registry import LEARNERS
from logged_bandits.options.declared import ESTIMATORS, OPTIONS, Option, Takes, option_name

_EVERYDAY = {"everyday options": "action outcome success minimize features ignore out effort"}
_FILE = {"the file": "query format sheet encoding"}
_RUNNING = {"running": "json seed threads scheduler quiet"}
_POLICIES = "always policy-column policy-prefix policy"
_LOG = {
    "more about the log": "categorical propensity propensity-of propensity-prefix available-prefix allowed-prefix "
    "outcome-range cluster weight count missing-outcomes time randomised sample-rows",
    "a time to an event": "event censored horizon measure entry treated-at grace",
    "people who do not comply": "instrument",
    "a dose or another amount": "dose dose-range",
    "a catalogue of items": "items candidates slot",
    "more evidence": "scores",
    **_FILE,
}
_SEQUENCES = "unit step max-steps finished discount"
_JUDGED_LOG = _LOG | {
    "a dose or another amount": "dose dose-range bandwidth",
    "more evidence": "scores also gamma",
    "sequences of decisions": f"{_SEQUENCES} follow",
}
_COMMANDS = {  # Each one's purpose, and its options by the title of their group.
    "demo": ("see it work on a log whose truth is known", {"results": "out"}),
    "learn": (
        "learn what to do for each case, and test it against current practice",
        {
            **_EVERYDAY,
            "comparing": "against by",
            "learning": "method objective strength depth min-leaf time-limit holdout no-refit",
            "limits on the policy": "decide-on cost budget capacity outcome-worth at-most at-least cautious",
            **_JUDGED_LOG,
        },
    ),
    "evaluate": (
        "estimate what given policies would have achieved",
        {
            **_EVERYDAY,
            "policies, each repeatable": f"{_POLICIES} sequence shift",
            "black boxes and estimators, each repeatable": "policy-probability estimator",
            "a log that grows": "monitor adaptive",
            "comparing": "against by",
            **_JUDGED_LOG,
        },
    ),
    "effects": (
        "estimate what each action changes, on average and for each case",
        _EVERYDAY | {"effects": "method reference by criterion distance strength holdout no-refit"} | _JUDGED_LOG,
    ),
    "diagnose": (
        "check whether a log can answer such questions at all",
        _EVERYDAY | _LOG | {"sequences of decisions": _SEQUENCES},
    ),
    "plan": (
        "work out how many rows would show a policy's gain, and what exploring costs",
        _EVERYDAY | {"the policy: give one": _POLICIES, "planning": "against explore detect"} | _LOG,
    ),
    "predict": (
        "recommend an action for each row of a table",
        {
            "results": "out explain",
            "closing actions": "bar available-prefix allowed-prefix",
            "for the next log": "explore unit",
            "for a model of a catalogue": "items top candidates no-candidates",
            **_FILE,
        },
    ),
    "export": (
        "write a policy as ONNX, or a tree as SQL, for another program to serve",
        {"results": "out dialect", "closing actions": "bar available-prefix allowed-prefix", "running": "json"},
    ),
}


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        # An abbreviation that works today would break as soon as a similar option is added.
        super().__init__(allow_abbrev=False, **options)
        self._negative_number_matcher = re.compile(r"-\.?\d")  # So that `--outcome-range -5,5` is a value.

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See `{self.prog} --help`.")


class _Once(argparse.Action):
    """Refuses an option that is given two different values, since either may be the one that was meant."""

    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: str | None = None) -> None:
        value = self.const if self.nargs == 0 else values
        earlier = getattr(namespace, self.dest)
        if earlier is not None and earlier != value:
            first, second = (
                option_name(self.dest, one) + f" {one}" * (type(one) is not bool) for one in (earlier, value)
            )
            parser.error(f"{first!r} and {second!r} were both given. Give one")
        setattr(namespace, self.dest, value)


class _ByLabel(argparse.Action):
    """Collects LABEL=X into a dict. The label may hold an equals sign itself."""

    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: str | None = None) -> None:
        label, equals, value = values.rpartition("=")
        if not equals and self.dest == "cost":
            label, equals = PER_UNIT, "="
        given = getattr(namespace, self.dest) or {}
        if not (equals and label and value) or label in given:
            parser.error(f"{option_string} {values!r}: give {self.metavar}, once for each name")
        setattr(namespace, self.dest, {**given, label: value})


def build_parser() -> argparse.ArgumentParser:
    """An option that is not given is None, so that the library's own default applies."""
    parser = _Parser(
        prog="logged-bandits",
        description="Learn a better policy from a log of past decisions, with honest evidence.",
        epilog="Start with `logged-bandits demo`.",
    )
    parser.add_argument("--version", action="store_true", help="print the version")
    commands = parser.add_subparsers(dest="command", title="commands", metavar="COMMAND")
    for name, (purpose, groups) in _COMMANDS.items():
        command = commands.add_parser(name, help=purpose, description=f"{purpose[0].upper()}{purpose[1:]}.")
        _add_positional_arguments(command, name)
        for title, flags in (groups if "running" in groups else groups | _RUNNING).items():
            group = command.add_argument_group(title)
            for option in (OPTIONS[f"--{flag}"] for flag in flags.split()):
                group.add_argument(option.flag, **_description(option, name))
    return parser


def _add_positional_arguments(parser: argparse.ArgumentParser, command: str) -> None:
    add = parser.add_argument
    if command == "demo":
        add(
            "name",
            nargs="?",
            default="clinic",
            choices=("clinic", "dose", "kidney", "shop", "trial", "visits"),
            help="default: clinic",
        )
    elif command in ("predict", "export"):
        add("model", metavar="MODEL", help="a model.zip")
        if command == "predict":
            add("table", metavar="TABLE", help="new cases, in any form that a log has; columns are matched by name")
    else:
        kinds = "a CSV, Parquet, JSON Lines, Excel, Stata, SPSS or SAS file, a Parquet folder or a quoted glob"
        kinds += ", here or at s3:// or gs://; or a database, with --query"
        add("log", metavar="LOG", help=kinds)


def _description(option: Option, command: str) -> dict[str, Any]:
    """The keywords of `add_argument`."""
    by_what_it_takes: dict[Takes, dict[str, Any]] = {
        Takes.NOTHING: {"nargs": 0, "const": not option.flag.startswith("--no-")},
        Takes.OPTIONAL_TEXT: {} if command == "predict" else {"nargs": "?", "const": True},
        Takes.TEXTS: {"action": "append"},
        Takes.NUMBERS: {"action": "append", "type": float},
        Takes.BY_LABEL: {"action": _ByLabel},
        Takes.PATH: {"type": _path, "required": command in ("predict", "export")},
        Takes.RANGE: {"type": _pair},
        Takes.WHOLE: {"type": int},
        Takes.COUNT: {"type": int},
        Takes.NUMBER: {"type": float},
        Takes.GRID: {"type": float},
    }
    methods = ["auto", *LEARNERS] if command == "learn" else list(EFFECT_LEARNERS)
    choices = {"--method": methods, "--estimator": ESTIMATORS}.get(option.flag)
    return {
        "action": _Once,
        "dest": option.keyword,
        "help": option.help_in.get(command, option.help).format(choices=", ".join(choices or ())),
        **(
            {"metavar": option.metavar, "choices": choices}
            if isinstance(option.metavar, str)
            else {"choices": option.metavar}
        ),
        **by_what_it_takes.get(option.takes, {}),
    }


def _pair(text: str) -> tuple[float, float]:
    try:
        low, high = map(float, text.split(","))
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not two numbers such as 0,100") from None
    return low, high


def _path(text: str) -> Path:
    """A shell leaves the ~ in --out=~/results as it is."""
    return Path(os.path.expanduser(text))  # noqa: PTH111  Unlike Path's, it raises nothing for an unknown user.
