"""Reading result.json, and showing that of any release as today's would be."""

import json
import os
from pathlib import Path
from typing import Any

from logged_bandits.base.errors import InputError
from logged_bandits.base.stored import Content
from logged_bandits.io.places import file_named_by
from logged_bandits.storage.formats import RESULT_FORMAT, refusing_unreadable

# What the report takes for a key that a command, or an earlier release, does not write.
_ABSENT: dict[str, Any] = {
    **dict.fromkeys(("against", "allowed_prefix", "baseline", "binary", "by", "by_p_value", "catalogue", "doses")),
    **dict.fromkeys(("fallback_order", "follow_up", "item_choices", "net_gain", "no_verdict_reason", "own_models")),
    **dict.fromkeys(("repeats", "stability", "test", "time", "adjusts_missing_outcomes", "monitor", "adaptive")),
    **dict.fromkeys(("sequence", "instrument", "weight")),
    "orders": 1,
    **{key: {} for key in ("action_values", "at_least", "at_most", "leading_estimands", "logged_rows")},
    **{key: {} for key in ("missing_outcomes", "numbers_needed_to_treat", "other_effects", "other_outcomes")},
    "adjusted_groups": [],
    "compared_share": 1,
    "overlap_populations": {},
    "drivers": {},
}
# By the code of a warning. Before repeated units were screened, results gave a verdict beside these.
_CAVEATS = {
    "after_action": "This rests on when a column was recorded: see the warning about it.",
    "follow_up_as_time": "This is wrong if a time came after the action: see the warning about it.",
    "event_may_be_censoring": "This is wrong if 1 means censored: see the warning about it.",
    "none_censored": "This takes no case for censored: see the warning about it.",
}


def read_result(path: str | os.PathLike[str]) -> tuple[Path, Content]:
    """The file, which may be named by its folder, and its content in the current format."""
    file = file_named_by(path, "result.json")
    if not os.path.exists(file):  # noqa: PTH110
        raise InputError(f"There is no file {file}. Name the result.json that `--out` or `save` wrote.")
    with refusing_unreadable(file, "result.json"):
        return file, RESULT_FORMAT.upgraded(json.loads(file.read_bytes()))


def completed(content: Content) -> Content:
    """The content with every key that the report reads, and the `caveats` that earlier releases' figures need."""
    result = _ABSENT | {"adjusted_for": content["features"]} | dict(content)
    result.setdefault("dropped_reasons", [{"reason": "no action or outcome", "rows": content["dropped_rows"]}])
    result.setdefault("net_verdict", "better" if ((result["net_gain"] or {}).get("low") or 0) > 0 else "not_shown")
    if "policies" in result:
        result["policies"] = [{"other_outcomes": {}} | policy for policy in result["policies"]]
    result["warnings"] = [{"level": "warning"} | one for one in content["warnings"]]
    if follow_up := result["follow_up"]:
        result["follow_up"] = _with_marks(follow_up)
    result["tests_groups"] = "by_p_value" in content
    between_actions = "feature_table" in (content["diagnostics"] or {})
    result["balance_between"] = (
        "two actions' cases" if between_actions else "the cases that got an action and all cases"
    )
    result["caveats"] = []
    if "repeats" not in content:  # Those releases did not yet carry contrasts to the groups with one action.
        share, result["compared_share"] = result["compared_share"], 1
        compared = f"This describes only the {min(share, 0.99):.0%} of rows that could be compared."
        codes = {warning["code"] for warning in content["warnings"]}
        result["caveats"] = [compared] * (share < 1) + [text for code, text in _CAVEATS.items() if code in codes]
    return result


def _with_marks(follow_up: Content) -> Content:
    """Earlier releases counted the cases at risk only at the curves' own times."""
    if "marks" in follow_up:
        return follow_up
    curves = {label: {**one, "at_risk_at_marks": one["at_risk"][::5]} for label, one in follow_up["curves"].items()}
    return {**follow_up, "marks": follow_up["times"][::5], "curves": curves}
