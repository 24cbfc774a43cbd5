"""The commands and their options. Nothing heavy is imported here, so `--help` is instant."""

import argparse
import os
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

from logged_bandits.base.wording import PER_UNIT
from logged_bandits.effects.registry import EFFECT_LEARNERS
from logged_bandits.learners.registry import LEARNERS

ESTIMATORS = ("dr", "dm", "ips", "clipped-ips", "snips", "sndr", "switch", "shrinkage", "log-smoothing", "marginal")


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        # An abbreviation that works today would break as soon as a similar option is added.
        super().__init__(allow_abbrev=False, **options)
        self._negative_number_matcher = re.compile(r"-\.?\d")  # So that `--outcome-range -5,5` is a value.
        self.register("action", None, _OneValue)

    def error(self, message: str) -> NoReturn:
        print(f"error: {message}. See `{self.prog} --help`.", file=sys.stderr)
        raise SystemExit(2)


class _OneValue(argparse.Action):
    """The last value wins, as scripts may expect. All are kept in `given_values`, for a warning."""

    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: str | None = None) -> None:
        if option_string:
            vars(namespace).setdefault("given_values", {}).setdefault(option_string, []).append(values)
        setattr(namespace, self.dest, values)


class _ByLabel(argparse.Action):
    """Collects LABEL=X into a dict. The label may hold an equals sign itself."""

    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: str | None = None) -> None:
        label, equals, value = values.rpartition("=")
        if not equals and self.const:  # The label that may be left out.
            label, equals = self.const, "="
        given = getattr(namespace, self.dest) or {}
        if not (equals and label and value) or label in given:
            parser.error(f"{option_string} {values!r}: give {self.metavar}, once for each name")
        setattr(namespace, self.dest, {**given, label: value})


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="logged-bandits",
        description="Learn a better policy from a log of past decisions, with honest evidence.",
        epilog="Start with `logged-bandits demo`.",
    )
    parser.add_argument("--version", action="store_true", help="print the version")
    commands = parser.add_subparsers(dest="command", title="commands", metavar="COMMAND")

    def command(name: str, purpose: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=purpose, description=f"{purpose[0].upper()}{purpose[1:]}.")

    demo = command("demo", "see it work on a log whose truth is known")
    demo.add_argument(
        "name",
        nargs="?",
        default="clinic",
        choices=("clinic", "dose", "kidney", "shop", "trial"),
        help="default: clinic",
    )
    demo.add_argument("--out", type=_path, metavar="DIR", help="write the log and the results here")

    learn = command("learn", "learn what to do for each case, and test it against current practice")
    evaluate = command("evaluate", "estimate what given policies would have achieved")
    effects = command("effects", "estimate what each action changes, on average and for each case")
    diagnose = command("diagnose", "check whether a log can answer such questions at all")
    plan = command("plan", "work out how many rows would show a policy's gain, and what exploring costs")
    questions = (learn, evaluate, effects, diagnose, plan)
    for each in questions:
        _add_everyday_options(each)
    add = _add_policy_options(evaluate, "policies, each repeatable")
    add("--shift", action="append", default=[], metavar="X", help="with --dose: this much more than each case got")
    _add_estimator_options(evaluate)
    _add_policy_options(plan, "the policy: give one")
    _add_planning_options(plan)
    _add_comparing_options(learn)
    _add_comparing_options(evaluate)
    _add_learning_options(learn)
    _add_effect_options(effects)
    for each in questions:
        _add_log_options(each, bounds=each not in (diagnose, plan))

    predict = command("predict", "recommend an action for each row of a table")
    predict.add_argument("model", metavar="MODEL", help="a model.zip")
    predict.add_argument("table", metavar="TABLE", help="a file of new cases; columns are matched by name")
    predict.add_argument("--out", type=_path, required=True, metavar="FILE", help="ends in .csv or .parquet")
    add = predict.add_argument_group("for the next log").add_argument
    add("--explore", type=float, metavar="SHARE", help="leave the best action this often, and write each probability")
    add("--unit", metavar="COL", help="the user or patient of each case, whose ID fixes the draw")
    group = predict.add_argument_group("for a model of a catalogue")
    add = group.add_argument
    add("--items", metavar="FILE", help="the items to choose from, new ones too (default: those of the log)")
    add("--top", type=int, metavar="K", help="rank this many distinct items for each case")
    add = group.add_mutually_exclusive_group().add_argument
    add("--candidates", metavar="COL", help="the items on offer to each case (default: the log's column)")
    add("--no-candidates", dest="candidates", action="store_const", const=False, help="offer every item to each case")
    _add_file_options(predict)

    for each in commands.choices.values():
        _add_common_options(each)
    return parser


def _add_everyday_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "log",
        metavar="LOG",
        help="a CSV, Parquet, JSON Lines, Excel, Stata, SPSS or SAS file, a Parquet folder, or a quoted glob",
    )
    add = parser.add_argument_group("everyday options").add_argument
    add("--action", metavar="COL", help="what was done")
    add("--outcome", metavar="COL", help="how it turned out")
    add("--success", metavar="LABEL", help="the label of a text outcome that counts as 1, or of the event of interest")
    add("--minimize", action="store_true", help="a lower outcome is better")
    add(
        "--features",
        action="append",
        metavar="A,B",
        help="what was known before the action (default: all else); * matches",
    )
    add("--ignore", action="append", default=[], metavar="A,B", help="columns that are not features; * matches")
    add("--out", type=_path, metavar="DIR", help="write result.json, report.html and any model.zip")
    add("--effort", choices=("quick", "normal", "thorough"), default="normal", help="default: normal")


def _add_log_options(parser: argparse.ArgumentParser, *, bounds: bool) -> None:
    add = parser.add_argument_group("more about the log").add_argument
    add("--categorical", action="append", default=[], metavar="A,B", help="features that are codes, not amounts")
    add(
        "--propensity", metavar="COL", help="the logged action's probability: a column or a number (default: estimated)"
    )
    add("--propensity-of", metavar="LABEL", help="with two actions: --propensity is this one's, whichever was logged")
    add("--propensity-prefix", metavar="P", help="columns P<label> hold every action's probability")
    add("--available-prefix", metavar="P", help="columns P<label> say if a case may get that action")
    add("--allowed-prefix", metavar="P", help="columns P<label> say if a policy may give it; the log may break them")
    add("--outcome-range", type=_pair, metavar="LOW,HIGH", help="the possible outcomes (default: those observed)")
    add("--cluster", metavar="COL", help="rows that share it belong together, such as one person's")
    add("--weight", metavar="COL", help="sampling weights")
    add("--count", metavar="COL", help="each row stands for that many cases")
    add("--missing-outcomes", choices=("adjust", "drop"), default="adjust", help="default: adjust")
    add("--time", metavar="COL", help="dates or numbers; adjusts for drift, and learn tests on the latest rows")
    add("--randomised", action="store_true", help="the log is a trial, so hidden confounding does not apply")
    add("--sample-rows", type=int, metavar="N", help="fit on at most N rows, and stream the rest (default: 400000)")
    add = parser.add_argument_group("a time to an event").add_argument
    add("--event", metavar="COL", help="0 or no where follow-up was censored; --outcome is then the time observed")
    add("--censored", metavar="A,B", help="the labels of --event that mean censored, or none")
    add("--horizon", type=float, metavar="T", help="the time at which to judge, in the units of --outcome")
    add(
        "--measure",
        choices=("survival", "time"),
        default="survival",
        help="the share free of the event at T (default), or the mean time free of it up to T",
    )
    add = parser.add_argument_group("a dose or another amount").add_argument
    add("--dose", action="store_true", help="the action is an amount; --propensity is then its density")
    add("--dose-range", type=_pair, metavar="LOW,HIGH", help="the possible amounts (default: those observed)")
    if bounds:
        add("--bandwidth", type=float, metavar="H", help="judge an amount give or take this (default: by their spread)")
    add = parser.add_argument_group("a catalogue of items").add_argument
    add(
        "--items",
        nargs="?",
        const=True,
        metavar="FILE",
        help="a row for each item, with the --action column and its features; without FILE, items go by ID",
    )
    add("--candidates", metavar="COL", help="the items on offer: a list, or IDs parted by spaces or | (default: all)")
    add("--slot", metavar="COL", help="where in a ranked list the row's item was shown")
    add = parser.add_argument_group("more evidence").add_argument
    add("--scores", type=_path, metavar="FILE", help="write each row's propensities and scores, as .csv or .parquet")
    if bounds:
        add("--also", action="append", metavar="COL", help="report this outcome too, such as a harm; repeatable")
        add("--gamma", action="append", type=float, metavar="X", help="also bound this hidden bias")
    _add_file_options(parser)


def _add_file_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("the file").add_argument
    add("--format", choices=("vw", "dsjson"), help="a Vowpal Wabbit log, which needs no column options")
    add("--sheet", metavar="NAME", help="of a workbook with several")
    add("--encoding", default="utf-8", metavar="NAME", help="of a text file (default: utf-8)")


def _add_comparing_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("comparing").add_argument
    _add_against_option(add)
    add("--by", metavar="COL", help="also give the gain and the actions' shares for each group of this column")


def _add_learning_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("learning").add_argument
    _add_method_option(add, ["auto", *LEARNERS])
    papers = "poem, norm-poem, deep-treat and dacpol"
    add("--objective", choices=("doubly-robust", "paper"), help=f"for {papers} (default: doubly-robust)")
    add("--strength", type=float, metavar="LAMBDA", help=f"for {papers} (default: chosen on validation rows)")
    add("--depth", type=int, metavar="N", help="for tree: 1, 2 or 3 (default: 2)")
    add("--min-leaf", type=int, metavar="N", help="for tree: training rows in a leaf (default: 1%%, and at least 20)")
    add("--time-limit", type=float, metavar="SECONDS", help="for tree, at depth 3 (default: 30)")
    add("--holdout", type=float, metavar="SHARE", help="test once, on this share of the rows (default: test forward)")
    add(
        "--no-refit",
        dest="refit",
        action="store_false",
        default=None,
        help="test once, on 30%% of the rows, and save the tested policy",
    )
    add = parser.add_argument_group("limits on the policy").add_argument
    add("--decide-on", action="append", metavar="A,B", help="it reads only these; all features still adjust")
    add(
        "--cost",
        action=_ByLabel,
        const=PER_UNIT,
        metavar="LABEL=X",
        help="an action's cost: a number or a column; repeatable. With --dose, X alone, for one unit",
    )
    add("--budget", type=float, metavar="X", help="the most that the mean cost per case may be")
    add(
        "--capacity",
        action=_ByLabel,
        metavar="LABEL=SHARE",
        help="the largest share that may get an action; repeatable",
    )
    add(
        "--outcome-worth", type=float, metavar="X", help="what a unit of outcome is worth: maximise that less the costs"
    )
    add("--at-most", action=_ByLabel, metavar="COL=X", help="the most that another outcome's mean may be; repeatable")
    add("--at-least", action=_ByLabel, metavar="COL=X", help="the least that it may be; repeatable")
    add("--cautious", action="store_true", help="defer to current practice where the log is thin or the gain small")


def _add_effect_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("effects").add_argument
    _add_method_option(add, list(EFFECT_LEARNERS))
    add(
        "--reference",
        metavar="LABEL",
        help="the action to compare with (default: one named like a control, or the first)",
    )
    add("--by", metavar="COL", help="also give the effects for each group of this column")
    add("--criterion", choices=("likelihood", "risk"), help="for gp (default: likelihood)")
    add("--distance", choices=("wasserstein", "mmd", "linear-mmd"), help="for cfr (default: wasserstein)")
    add("--strength", type=float, metavar="ALPHA", help="for cfr (default: chosen on validation rows)")
    add("--holdout", type=float, default=0.3, metavar="SHARE", help="tests the model of each case (default: 0.3)")
    add("--no-refit", dest="refit", action="store_false", help="save the tested model, not one refitted on all rows")


def _add_method_option(add: Callable[..., object], names: list[str]) -> None:
    add("--method", choices=names, default="auto", metavar="M", help=f"{', '.join(names)} (default: auto)")


def _add_planning_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("planning").add_argument
    _add_against_option(add)
    add("--explore", type=float, default=0.1, metavar="SHARE", help="of the next log's cases (default: 0.1)")
    add("--detect", type=float, metavar="GAIN", help="the gain to plan for (default: the one that this log suggests)")


def _add_against_option(add: Callable[..., object]) -> None:
    add("--against", metavar="X", help="an action, a column of actions or a model.zip (default: current practice)")


def _add_policy_options(parser: argparse.ArgumentParser, title: str) -> Callable[..., Any]:
    add = parser.add_argument_group(title).add_argument
    add("--always", action="append", default=[], metavar="LABEL", help="this action, or amount, for every case")
    add("--policy-column", action="append", default=[], metavar="COL", help="a column with an action per row")
    add("--policy-prefix", action="append", default=[], metavar="P", help="columns P<label> hold probabilities")
    add("--policy", action="append", default=[], metavar="MODEL", help="a model.zip")
    return add


def _add_estimator_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("black boxes and estimators, each repeatable").add_argument
    add(
        "--policy-probability",
        action="append",
        default=[],
        metavar="COL",
        help="a black-box policy's probability of the logged action (default estimator: snips)",
    )
    add(
        "--estimator",
        action="append",
        choices=ESTIMATORS,
        metavar="E",
        help=f"{', '.join(ESTIMATORS)} (default: dr); the first is the headline",
    )


def _add_common_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("running").add_argument
    add("--json", action="store_true", help="print one JSON object in place of the summary")
    add("--seed", type=int, default=0, metavar="N", help="default: 0")
    add("--threads", type=int, metavar="N", help="default: one per core; the answer does not depend on it")
    add("--scheduler", metavar="ADDRESS", help="run on a Dask cluster, such as tcp://host:8786")
    add("--quiet", action="store_true", help="show no progress")


def _pair(text: str) -> tuple[float, float]:
    try:
        low, high = map(float, text.split(","))
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not two numbers such as 0,100") from None
    return low, high


def _path(text: str) -> Path:
    """A shell leaves the ~ in --out=~/results as it is."""
    return Path(os.path.expanduser(text))  # noqa: PTH111  Unlike Path's, it raises nothing for an unknown user.
