"""Each command: call the library with the options, and print what it returns."""

import inspect
import json
import shlex
import sys
from argparse import Namespace
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from logged_bandits.base.errors import InputError
from logged_bandits.base.wording import printable
from logged_bandits.evaluation.targets import Always, PolicyColumn, PolicyPrefix
from logged_bandits.io.atomic import check_folder, check_not_inputs
from logged_bandits.io.files import matches_of
from logged_bandits.policies.model_file import load
from logged_bandits.report.demo import demo_summary
from logged_bandits.report.text import predict_summary, summary
from logged_bandits.report.words import paragraph
from logged_bandits.results.result import SAVED_FILES, Result
from logged_bandits.sources.reading import read_log
from logged_bandits.sources.streaming import AnyLog
from logged_bandits.workflows.demo import Demo, run_demo
from logged_bandits.workflows.diagnose import diagnose
from logged_bandits.workflows.effects import estimate_effects
from logged_bandits.workflows.evaluate import evaluate
from logged_bandits.workflows.learn import learn_policy
from logged_bandits.workflows.predict import predict_file


def run(options: Namespace, arguments: Sequence[str]) -> None:
    if options.command == "predict":
        content = predict_file(options.model, options.table, options.out, **_keywords(predict_file, options))
    else:
        if options.out:
            check_folder(options.out)
            logs = [] if options.command == "demo" else matches_of(options.log)
            check_not_inputs([options.out / name for name in SAVED_FILES], logs)
        result = {"demo": _demo, "learn": _learn, "evaluate": _evaluate, "effects": _effects, "diagnose": _diagnose}[
            options.command
        ](options)
        if options.out:
            replace(result, recipe=shlex.join(["logged-bandits", *arguments])).save(options.out)
        content = result.to_dict()
    for notice in content["warnings"]:
        print(f"warning: {printable(notice['message'])}", file=sys.stderr)
    if content["command"] in ("evaluate", "diagnose") and options.out and (options.out / "model.zip").exists():
        print(f"note: {printable(options.out / 'model.zip')} is from an earlier run, and was kept.", file=sys.stderr)
    if options.json:
        print(json.dumps(content, indent=2, allow_nan=False))
        return
    in_words = {"demo": demo_summary, "predict": predict_summary}.get(options.command, summary)
    print(in_words(content))
    if content["command"] in ("learn", "effects"):
        model = printable(options.out / "model.zip") if options.out else None
        step = (
            f"logged-bandits predict {model} TABLE --out decisions.csv" if model else "Add --out DIR to save the model."
        )
        print(paragraph("Next", step))


def _keywords(function: Callable[..., Any], options: Namespace) -> dict[str, Any]:
    """The options that a function takes as keywords: the command line and the library share their names."""
    parameters = inspect.signature(function).parameters.values()
    names = [parameter.name for parameter in parameters if parameter.kind is parameter.KEYWORD_ONLY]
    return {name: value for name in names if (value := getattr(options, name, ...)) is not ...}


def _log(options: Namespace) -> AnyLog:
    return read_log(options.log, **_keywords(read_log, options))


def _demo(options: Namespace) -> Demo | Result:
    return run_demo(options.name, **_keywords(run_demo, options))


def _learn(options: Namespace) -> Demo | Result:
    return learn_policy(_log(options), **_keywords(learn_policy, options))


def _effects(options: Namespace) -> Demo | Result:
    return estimate_effects(_log(options), **_keywords(estimate_effects, options))


def _diagnose(options: Namespace) -> Demo | Result:
    return diagnose(_log(options), **_keywords(diagnose, options))


def _evaluate(options: Namespace) -> Demo | Result:
    given = [
        *((f"always {label}", Always(label)) for label in options.always),
        *((column, PolicyColumn(column)) for column in options.policy_column),
        *((f"{prefix}*", PolicyPrefix(prefix)) for prefix in options.policy_prefix),
        *((path, load(path)) for path in options.policy),
    ]
    if not given:
        raise InputError("Name a policy to evaluate, with --always, --policy-column, --policy-prefix or --policy.")
    policies: dict[str, Any] = {}
    for position, (name, policy) in enumerate(given, 1):
        policies[f"{name} ({position})" if name in policies else name] = policy
    options.estimator = options.estimator or "dr"
    return evaluate(_log(options), policies, **_keywords(evaluate, options))
