"""The keys of the commands' JSON, at every depth."""

import pandas as pd

from logged_bandits.inference.estimators import ESTIMATORS
from tests.tables import visits

_LOG = "log.csv --action action --outcome cured --features x,site,date --effort quick --json"
_FOLLOW_UP = f"{_LOG.replace('cured', 'weeks', 1)} --event ill --horizon 3"
_WAITS = f"{_FOLLOW_UP.replace('--action action', '')} --treated-at operated --grace 1"
_OFFERS = f"{_LOG.replace('action action', 'action took')} --instrument action"
_DOSES = f"{_LOG.replace('action action', 'action weeks')} --dose"
_SEQUENCES = "log.csv --action action --outcome y --features x --unit pair --step turn --effort quick --json"
# Between them, these write every key but those of the long demos. `predict` reads the model of the line above it.
COMMANDS = {
    "diagnose": f"diagnose {_LOG} --propensity p",
    "evaluate": f"evaluate {_LOG} --propensity p --always b --estimator dr --estimator switch",
    "evaluate the complete cases": f"evaluate {_LOG} --propensity p --always b --missing-outcomes drop",
    "evaluate against": f"evaluate {_LOG} --propensity p --always b --against a --by site",
    "plan": f"plan {_LOG} --propensity p --always b --against a --detect 0.1",
    "learn": f"learn {_LOG}",
    "learn within limits": f"learn {_LOG} --cost b=1 --budget 0.3 --capacity b=0.4 --outcome-worth 5 --decide-on x "
    "--against a --by site",
    "learn tree": f"learn {_LOG} --method tree --out out",
    "predict": "predict out log.csv --out decisions.csv --explore 0.1 --unit person --json",
    "export": "export out --out policy.onnx --json",
    **{
        f"learn {method}": f"learn {_LOG} --method {method} --no-refit"
        for method in ("linear", "network", "poem", "deep-treat")
    },
    "effects": f"effects {_LOG} --by site --no-refit",
    **{f"effects {method}": f"effects {_LOG} --method {method} --no-refit" for method in ("gp", "cfr")},
    "learn a catalogue": f"learn {_LOG} --propensity p --items --by site",
    "evaluate a catalogue": f"evaluate {_LOG} --propensity p --items --always b",
    "diagnose a catalogue": f"diagnose {_LOG} --propensity p --items",
    "learn within a limit on harm": f"learn {_FOLLOW_UP} --at-most y=9 --at-least p=0 --no-refit",
    "evaluate a follow-up": f"evaluate {_FOLLOW_UP} --always b --also y",
    "effects of a follow-up": f"effects {_FOLLOW_UP} --method s --also y",
    "diagnose a late treatment": f"diagnose {_WAITS}",
    "effects of a late treatment": f"effects {_WAITS} --method s --no-refit",
    "effects of an instrument": f"effects {_OFFERS} --by site",
    "learn doses": f"learn {_DOSES} --cost 1 --budget 3 --against 2 --no-refit",
    "evaluate doses": f"evaluate {_DOSES} --shift 1 --propensity 0.2",
    "effects of doses": f"effects {_DOSES} --by site --also y",
    "learn a regime": f"learn {_SEQUENCES} --method tree --depth 1 --against a",
    "evaluate a regime": f"evaluate {_SEQUENCES} --sequence a,b --against a",
    "effects of sequences": f"effects {_SEQUENCES}",
    "diagnose sequences": f"diagnose {_SEQUENCES}",
    "demo": "demo kidney --json",
}
# The groups, the items' features, the other outcomes and the costs, here and in the saved results.
_OTHER_NAMES = (
    "north",
    "south",
    "east",
    "1",
    "2",
    "all items",
    "(ID)",
    "v0",
    "v1",
    "style",
    "y",
    "p",
    "toxicity",
    "price",
    "competing events",
    "risk of the event",
)


def write_log():
    """A date brings the check of drift, and a missing outcome a warning and bounds."""
    table = visits(600)
    table["date"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(table.day, "D")
    table["cured"] = (1 * (table.y > 0)).where(table.index > 0)
    table = table.assign(weeks=table.index % 7, ill=table.index % 5 > 1, pair=table.index // 2, turn=table.index % 2)
    table["operated"] = (table.index % 7 // 2).where(table.index % 3 > 0)
    table["took"] = (table.action != "a") & (table.index % 5 > 0)
    table.to_csv("log.csv", index=False)


def keys_by_path(content):
    """{path: keys} for each object. In a path, `[]` is any item of a list, and `*` any name from the log."""
    names_from_the_log = {*content["actions"], *content["features"], *ESTIMATORS, *_OTHER_NAMES}
    found = {}

    def visit(item, path):
        if isinstance(item, list):
            for value in item:
                visit(value, f"{path}[]")
        elif isinstance(item, dict):
            for key, value in item.items():
                named = key in names_from_the_log and not path.endswith(".cohort")  # An action may be "treated".
                if not named:
                    found.setdefault(path, set()).add(key)
                visit(value, f"{path}.{'*' if named else key}")

    visit(content, content["command"])
    return found


def key_paths(contents):
    return {f"{path}.{key}" for content in contents for path, keys in keys_by_path(content).items() for key in keys}
