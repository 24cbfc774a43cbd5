"""Random Vowpal Wabbit events, and whether we read one as its own parser does."""

import json
from collections import Counter
from functools import cache
from typing import Any

import numpy as np
import vowpalwabbit

from logged_bandits import InputError
from logged_bandits.io.dsjson import dsjson_events
from logged_bandits.io.events import Features
from logged_bandits.io.vw_text import vw_events

_NO_COST = 1e38


def random_vw_line(rng: np.random.Generator) -> str:
    def pick(*options: str) -> str:
        return str(rng.choice(options))

    def section() -> str:
        words = [pick("a", "b:2", ":3", ":0.25", "c:-1e-1", "e:text", "f=g", "é:4", "h:0") for _ in range(4)]
        return "|" + pick("", "user", "item:2") + " " + pick(" ", "\t", "  ").join(words[: rng.integers(5)]) + " "

    label = pick("", "1:2:0.5 ", "3:-1:1 ", "2:0:0.25 1 ", "1 3 2:0.5:0.1 ", "1 2 ")
    return label + pick("", "", "tag", "a:b", "'t:1 ", "7") + "".join(section() for _ in range(rng.integers(1, 4)))


def random_dsjson(rng: np.random.Generator) -> str:
    def features() -> dict[str, Any]:
        options = {"n": 2.5, "s": "x y", "t": True, "f": False, "z": None, "v": [1, 0, 3], "_hidden": 4}
        options |= {"_text": "a b a", "o": {"k": 2}, "l": [{"k": 1}, {"k": 2, "j": "w"}, {"j": "w"}]}
        return {key: value for key, value in options.items() if rng.random() < 0.4}

    count, first = int(rng.integers(2, 5)), int(rng.integers(2))
    order = rng.permutation(count).tolist()
    label = {
        "_label_cost": -1.5,
        "_label_probability": 0.25,
        "_label_Action": order[0] + first,
        "_labelIndex": order[0],
    }
    rest = {"a": [place + first for place in order], "c": features() | {"_multi": [features() for _ in order]}}
    return json.dumps((label if rng.random() < 0.8 else {}) | rest)


def agrees_with_vw(line: str, format: str) -> bool | None:
    """On the label, the actions on offer and the features' values. None if either refuses the line."""
    try:
        (event,) = vw_events([line], "line") if format == "vw" else dsjson_events([line], "line", [])
        parsed = _workspace(format).parse(line)
    except (InputError, RuntimeError, ValueError):
        return None
    if format == "vw":
        costs = parsed.get_label().costs
        labels = [(one.action, one.cost, one.probability) for one in costs if one.cost < _NO_COST]
        offered = [one.action for one in costs] if len(costs) > len(labels) else None
        examples = [parsed]
    elif len(parsed) < 2:  # It gives one empty example for a line that it rejects.
        return None
    else:
        costs = [(place, one) for place, example in enumerate(parsed) for one in example.get_label().costs]
        labels = [(place, one.cost, one.probability) for place, one in costs if one.cost < _NO_COST]
        offered, examples = list(range(1, len(parsed))), parsed
    ours = [] if event.action is None else [(event.action, event.cost, event.probability)]
    values = [_our_values(features) for features in (event.shared, *event.of_actions)]
    return (
        _close(ours, labels)
        and sorted(event.offered or []) == sorted(offered or [])
        and len(values) == len(examples)
        and all(_close(mine, _their_values(example)) for mine, example in zip(values, examples, strict=True))
    )


@cache
def _workspace(format: str) -> vowpalwabbit.Workspace:
    reduction = "--cb 1000" if format == "vw" else "--cb_explore_adf --dsjson"
    return vowpalwabbit.Workspace(f"{reduction} --quiet --noconstant --log_level off")


def _our_values(features: Features) -> list[float]:
    return sorted(value for value in features.values() if abs(value) > 1e-9)


def _their_values(example: vowpalwabbit.Example) -> list[float]:
    """It keeps hashes for names, so only the sums under each can be compared."""
    sums: Counter[tuple[str, int]] = Counter()
    for space in (chr(example.namespace(place)) for place in range(example.num_namespaces())):
        for place in range(example.num_features_in(space)):
            sums[space, example.feature(space, place)] += example.feature_weight(space, place)
    return sorted(value for value in sums.values() if abs(value) > 1e-9)


def _close(first: list[Any], second: list[Any]) -> bool:
    return len(first) == len(second) and bool(np.allclose(first, second, rtol=1e-5))
