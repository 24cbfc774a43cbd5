"""The commands: what each is for, an example, and which options it takes."""

from typing import NamedTuple


class Command(NamedTuple):
    purpose: str
    example: str  # What follows the command's name.
    first_flags: str  # Those that `--help` shows.
    own_groups: dict[str, str]  # Flags, by the title of their group.

    @property
    def groups(self) -> dict[str, str]:
        return self.own_groups if "running" in self.own_groups else self.own_groups | _RUNNING


_EVERYDAY = {"everyday options": "action outcome success minimize features ignore out effort"}
_FILE = {"the file": "query format sheet encoding"}
_RUNNING = {"running": "json seed threads scheduler quiet"}
_POLICIES = "always policy-column policy-prefix policy"
_LOG = {
    "more about the log": "categorical propensity propensity-of propensity-prefix available-prefix allowed-prefix "
    "outcome-range cluster weight count missing-outcomes time randomised sample-rows",
    "a time to an event": "event censored horizon measure entry treated-at grace",
    "an instrument (non-compliance)": "instrument",
    "a dose or another amount": "dose dose-range",
    "a catalogue of items": "items candidates slot",
    "more results": "scores",
    **_FILE,
}
_SEQUENCES = "unit step max-steps finished discount"
_JUDGED_LOG = _LOG | {
    "a dose or another amount": "dose dose-range bandwidth",
    "more results": "scores also gamma",
    "sequences of decisions": f"{_SEQUENCES} follow",
}
_CLINIC = "clinic.csv --action treatment --outcome recovered"
_ROLES = "action outcome minimize features ignore propensity randomised"
COMMANDS = {
    "demo": Command("see it work on a log whose truth is known", "clinic --out .", "out", {"results": "out"}),
    "learn": Command(
        "learn the best action for each case, and test that policy",
        f"{_CLINIC} --out out",
        f"{_ROLES} against by out",
        {
            **_EVERYDAY,
            "comparing": "against by",
            "learning": "method objective strength depth min-leaf time-limit holdout no-refit",
            "limits on the policy": "decide-on cost budget capacity outcome-worth at-most at-least cautious",
            **_JUDGED_LOG,
        },
    ),
    "evaluate": Command(
        "estimate what given policies would have achieved",
        f"{_CLINIC} --always surgery",
        "action outcome minimize features propensity always policy-column policy against out",
        {
            **_EVERYDAY,
            "policies to evaluate, each repeatable": f"{_POLICIES} sequence shift",
            "black boxes and estimators, each repeatable": "policy-probability estimator",
            "a log that grows": "monitor adaptive",
            "comparing": "against by",
            **_JUDGED_LOG,
        },
    ),
    "effects": Command(
        "estimate treatment effects, on average and for each case",
        f"{_CLINIC} --by smoker",
        f"{_ROLES} reference by out",
        _EVERYDAY
        | {"treatment effects": "method reference by criterion distance strength holdout no-refit"}
        | _JUDGED_LOG,
    ),
    "diagnose": Command(
        "check a log's overlap, balance and power",
        _CLINIC,
        f"{_ROLES} out",
        _EVERYDAY | _LOG | {"sequences of decisions": _SEQUENCES},
    ),
    "plan": Command(
        "work out how many rows would show a policy's gain",
        f"{_CLINIC} --always surgery",
        "action outcome minimize features always policy against detect explore",
        _EVERYDAY | {"the policy: give one": _POLICIES, "planning": "against explore detect"} | _LOG,
    ),
    "predict": Command(
        "recommend an action for each row of a table",
        "out/model.zip clinic.csv --out decisions.csv",
        "out explain bar explore unit top",
        {
            "results": "out explain",
            "barring actions": "bar available-prefix allowed-prefix",
            "for the next log": "explore unit",
            "for a model of a catalogue": "items top candidates no-candidates",
            **_FILE,
        },
    ),
    "export": Command(
        "write a policy as ONNX, or a tree as SQL",
        "out/model.zip --out policy.onnx",
        "out dialect bar",
        {"results": "out dialect", "barring actions": "bar available-prefix allowed-prefix", "running": "json"},
    ),
}
