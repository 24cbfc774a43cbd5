"""Each command: call the library with the options, and print what it returns."""

import inspect
import json
import shlex
import sys
from argparse import Namespace
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from logged_bandits.base.errors import InputError, Notice, TooManyActionsError
from logged_bandits.base.passwords import without_passwords
from logged_bandits.base.wording import printable
from logged_bandits.doses.shift import Shift
from logged_bandits.evaluation.policy_kinds import Always, PolicyColumn, PolicyPrefix, PolicyProbability
from logged_bandits.io.atomic import Outputs, write_files
from logged_bandits.io.places import check_outputs, places_read
from logged_bandits.io.writing import check_table_path, table_writer
from logged_bandits.report.text import summary, warning_lines
from logged_bandits.report.words import paragraph
from logged_bandits.sequences.fixed import Sequence as FixedSequence
from logged_bandits.sequences.log import SequenceLog
from logged_bandits.sources.streaming import AnyLog
from logged_bandits.storage.model_file import model_places
from logged_bandits.storage.plain import as_json
from logged_bandits.workflows.cohorts import check_options
from logged_bandits.workflows.demo import Demo, run_demo
from logged_bandits.workflows.demo_words import demo_summary
from logged_bandits.workflows.diagnose import diagnose
from logged_bandits.workflows.effects import estimate_effects
from logged_bandits.workflows.evaluate import evaluate
from logged_bandits.workflows.export import export, export_summary
from logged_bandits.workflows.learn import learn_policy
from logged_bandits.workflows.opening import load
from logged_bandits.workflows.options import running
from logged_bandits.workflows.plan import plan
from logged_bandits.workflows.predict import predict_file, predict_summary
from logged_bandits.workflows.reading import read_log
from logged_bandits.workflows.result import MODEL_FILES, REPORT_FILES, Result, in_words, result_files


def run(options: Namespace, arguments: Sequence[str]) -> None:
    if options.command == "predict":
        content = predict_file(options.model, options.table, options.out, **_keywords(predict_file, options))
    elif options.command == "export":
        content = export(options.model, options.out, **_keywords(export, options))
    else:
        content = _answer(options, arguments)
    for line in warning_lines(content):
        print(line, file=sys.stderr)
    has_model = "training_rows" in content
    if not has_model and options.out and (options.out / "model.zip").exists():
        print(f"note: {printable(options.out / 'model.zip')} is from an earlier run, and was kept.", file=sys.stderr)
    if options.json:
        print(json.dumps(content, indent=2, allow_nan=False))
        return
    own_words = {"demo": demo_summary, "predict": predict_summary, "export": export_summary}.get(options.command)
    print(own_words(content) if own_words else summary(in_words(content)))
    if has_model and not content["no_verdict_reason"]:
        model = printable(options.out / "model.zip") if options.out else None
        step = (
            f"logged-bandits predict {model} TABLE --out decisions.csv" if model else "Add --out DIR to save the model."
        )
        print(paragraph("Next", step))


def _answer(options: Namespace, arguments: Sequence[str]) -> dict[str, Any]:
    """Ask a question, and write the files that were asked for."""
    _check_outputs(options)
    answer = _ask(options)
    content = answer.to_dict()
    recipe = shlex.join(["logged-bandits", *map(without_passwords, arguments)])
    content["warnings"] += as_json(_write(replace(answer, recipe=recipe), options))
    return content


def _ask(options: Namespace) -> Demo | Result:
    if options.command == "demo":
        return run_demo(options.name, **_keywords(run_demo, options))
    if options.command == "evaluate":
        return _evaluate(options)
    questions: dict[str, Any] = {"learn": learn_policy, "effects": estimate_effects, "diagnose": diagnose, "plan": plan}
    policies = [_policies(options)] if options.command == "plan" else []
    return questions[options.command](_log(options), *policies, **_keywords(questions[options.command], options))


def _write(answer: Demo | Result, options: Namespace) -> list[Notice]:
    """All the outputs together, so that a failure of one leaves the others as they were."""
    outputs: Outputs = {}
    notices: list[Notice] = []
    if options.out:
        outputs = answer.files(options.out) if isinstance(answer, Demo) else result_files(answer, options.out)
        check_outputs(dict.fromkeys(outputs, "--out"))
    if isinstance(answer, Result) and answer.row_scores and options.scores:
        scores = table_writer(answer.row_scores.tables(), options.scores, notices)
        with running(options.threads, options.scheduler, bool(options.quiet)):
            write_files({**outputs, options.scores: scores})
    else:
        write_files(outputs)
    return notices


def _check_outputs(options: Namespace) -> None:
    """Before any work."""
    given = vars(options)
    models_cases = not any(map(given.get, ("dose", "step", "instrument")))
    saves_model = options.command == "learn" or (options.command == "effects" and models_cases)
    names = (*REPORT_FILES, *(MODEL_FILES if saves_model else ()))
    outputs = {options.out / name: "--out" for name in names} if options.out else {}
    if scores := given.get("scores"):
        check_table_path(scores, "--scores")
        outputs[scores] = "--scores"
    models = model_places(given.get("against"), *given.get("policy") or ())
    check_outputs(outputs, [*places_read(given.get("log"), given.get("items")), *models])


def _keywords(function: Callable[..., Any], options: Namespace) -> dict[str, Any]:
    """The options that a function takes as keywords: the command line and the library share their names."""
    parameters = inspect.signature(function).parameters.values()
    names = [parameter.name for parameter in parameters if parameter.kind is parameter.KEYWORD_ONLY]
    return {name: value for name in names if (value := getattr(options, name, None)) is not None}


def _log(options: Namespace) -> AnyLog | SequenceLog:
    log = read_log(options.log, **_keywords(read_log, options))
    if options.scores:
        check_options(log, options.command, {"scores": options.scores})
    return log


def _policies(options: Namespace) -> dict[str, Any]:
    kinds: dict[str, tuple[str, Callable[[Any], Any]]] = {
        "always": ("always {}", Always),
        "sequence": ("{}", FixedSequence),
        "shift": ("shift {}", Shift),
        "policy_column": ("{}", PolicyColumn),
        "policy_prefix": ("{}*", PolicyPrefix),
        "policy_probability": ("{}", PolicyProbability),
        "policy": ("{}", load),
    }
    given = [
        (name.format(value), kind(value))
        for keyword, (name, kind) in kinds.items()
        for value in getattr(options, keyword, None) or ()
    ]
    if not given:
        black_box = ", --policy-probability, --sequence, --shift" * (options.command == "evaluate")
        raise InputError(f"Name a policy, with --always, --policy-column, --policy-prefix{black_box} or --policy.")
    policies: dict[str, Any] = {}
    for position, (name, policy) in enumerate(given, 1):
        policies[f"{name} ({position})" if name in policies else name] = policy
    return policies


def _evaluate(options: Namespace) -> Result:
    policies = _policies(options)
    try:
        return evaluate(_log(options), policies, **_keywords(evaluate, options))
    except TooManyActionsError:
        if len(options.policy_probability or ()) < len(policies):
            raise
    options.items = True  # Black boxes need nothing of the items, however many there are.
    return evaluate(_log(options), policies, **_keywords(evaluate, options))
