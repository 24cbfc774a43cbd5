"""The parser of the command line. Nothing heavy is imported here, so `--help` is instant."""

import argparse
import os
import re
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

from logged_bandits.base.errors import InputError
from logged_bandits.base.wording import PER_UNIT
from logged_bandits.cli.menu import COMMANDS
from logged_bandits.cli.short_help import PROGRAM, PURPOSE, command_help, program_help, sentence
from logged_bandits.effects.registry import EFFECT_LEARNERS
from logged_bandits.learners.registry import LEARNERS
from logged_bandits.options.declared import ESTIMATORS, OPTIONS, Option, Takes, option_name

_DEMOS = ("clinic", "dose", "kidney", "shop", "trial", "visits")
_OF_LOG = {"LOG": "a table with a row for each past decision: CSV, Parquet, Excel, Stata and others"}
_OF_MODEL = {"MODEL": "a model.zip that `learn` or `effects` wrote"}
_ARGUMENTS = {  # The positional ones, where they are not a log.
    "demo": {"NAME": f"{', '.join(_DEMOS)} (default: clinic)"},
    "predict": {**_OF_MODEL, "TABLE": "the new cases; columns are matched by name"},
    "export": _OF_MODEL,
}


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        # An abbreviation that works today would break as soon as a similar option is added.
        super().__init__(allow_abbrev=False, add_help=False, **options)
        self._negative_number_matcher = re.compile(r"-\.?\d")  # So that `--outcome-range -5,5` is a value.

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See `{self.prog} --help`.")

    def add_help_options(self, short: Callable[[], str], full: Callable[[], str]) -> None:
        self.add_argument("-h", "--help", action=_Help, nargs=0, const=short, help="show the main options")
        self.add_argument("--help-all", action=_Help, nargs=0, const=full, help="show every option")


class _Help(argparse.Action):
    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: str | None = None) -> None:
        parser._print_message(self.const().rstrip() + "\n", sys.stdout)  # It ignores a pipe that has been closed.
        parser.exit()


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
    parser = _Parser(prog=PROGRAM, description=PURPOSE)
    parser.add_argument("--version", action="store_true", help="print the version")
    commands = parser.add_subparsers(dest="command", title="commands", metavar="COMMAND")
    parser.add_help_options(
        program_help, lambda: "\n".join(one.format_help() for one in (parser, *commands.choices.values()))
    )
    for name, listed in COMMANDS.items():
        arguments = _ARGUMENTS.get(name, _OF_LOG)
        command = commands.add_parser(
            name,
            help=listed.purpose,
            description=sentence(listed.purpose),
            usage=f"%(prog)s {' '.join(arguments)} [options]",
        )
        command.add_help_options(partial(command_help, name, arguments), command.format_help)
        for metavar, text in arguments.items():
            optional: dict[str, Any] = {"nargs": "?", "default": "clinic", "choices": _DEMOS} if name == "demo" else {}
            command.add_argument(metavar.lower(), metavar=metavar, help=text, **optional)
        for title, flags in listed.groups.items():
            group = command.add_argument_group(title)
            for option in (OPTIONS[f"--{flag}"] for flag in flags.split()):
                group.add_argument(option.flag, **_description(option, name))
    return parser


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
        "help": option.help_for(command).format(choices=", ".join(choices or ())),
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
