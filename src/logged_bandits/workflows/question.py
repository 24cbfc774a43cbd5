"""What every question does with its call: refuse options that do not combine, and keep the call with the result.

The page quotes the call, and saving must not replace the files that it names.
"""

import functools
import inspect
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, ParamSpec, TypeVar, cast

from logged_bandits.doses.shift import Shift
from logged_bandits.evaluation.policy_kinds import PolicyProbability
from logged_bandits.methods.method import Method
from logged_bandits.options.values import given_options
from logged_bandits.sequences.fixed import Sequence as FixedSequence
from logged_bandits.sequences.log import SequenceLog
from logged_bandits.sources.streaming import AnyLog, checked_log
from logged_bandits.storage.model_file import model_places
from logged_bandits.workflows.cohorts import check_options
from logged_bandits.workflows.sequence_logs import for_one_step, has_one_step, with_one_step

Arguments = ParamSpec("Arguments")
Found = TypeVar("Found")
_POLICY_OPTIONS = {Shift: "shift", PolicyProbability: "policy_probability", FixedSequence: "sequence"}


def question(command: str, seen_as: type[Found]) -> Callable[[Callable[Arguments, Any]], Callable[Arguments, Found]]:
    """`seen_as` is the result's type for a type checker."""

    def decorate(answer: Callable[Arguments, Any]) -> Callable[Arguments, Found]:
        @functools.wraps(answer)
        def ask(*arguments: Arguments.args, **options: Arguments.kwargs) -> Found:
            call = inspect.signature(answer).bind(*arguments, **options).arguments
            log = call["log"] if isinstance(call["log"], SequenceLog) else checked_log(call["log"])
            check_options(log, command, _as_options(given_options(answer, call)))
            if isinstance(log, SequenceLog) and has_one_step(log):
                result = with_one_step(cast(Any, answer)(**for_one_step(call)), log)
            else:
                result = answer(*arguments, **options)
            written = [*map(_written, arguments), *(f"{name}={_written(value)}" for name, value in options.items())]
            inputs = (*log.inputs, *model_places(options.get("against")))
            return replace(result, recipe=f"lb.{answer.__name__}({', '.join(written)})", inputs=inputs)

        return ask

    return decorate


def _options_of(log: AnyLog | SequenceLog) -> dict[str, Any]:
    return (log.as_given or log.options) if isinstance(log, SequenceLog) else log.roles.options


def _as_options(given: dict[str, Any]) -> dict[str, Any]:
    """The given options, and those that a learner object or a kind of policy implies."""
    if isinstance(learner := given.pop("method", None), Method):
        given = learner.options | given
    elif learner is not None:
        given["method"] = learner
    policies = given.get("policies", given.get("policy"))
    policies = policies.values() if isinstance(policies, Mapping) else [policies]
    given |= {"sequence": True} if isinstance(given.get("against"), FixedSequence) else {}
    return given | {name: True for kind, name in _POLICY_OPTIONS.items() for one in policies if isinstance(one, kind)}


def _written(value: Any) -> str:
    if isinstance(value, AnyLog | SequenceLog):
        keywords = _options_of(value)
        options = (f"{name}={'...' if given is ... else repr(given)}" for name, given in keywords.items())
        return f"lb.read_log(..., {', '.join(options)})"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key!r}: {_written(item)}" for key, item in value.items()) + "}"
    # Arrays, tables and functions are the user's data, which has no place on the page.
    return "..." if hasattr(value, "shape") or callable(value) or len(text := repr(value)) > 200 else text
