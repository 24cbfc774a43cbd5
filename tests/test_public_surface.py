"""Programs written against a release keep working. Add to public_surface.json what a release adds; never remove."""

import inspect
import json
from pathlib import Path

import logged_bandits as lb
from logged_bandits.cli.parser import build_parser

RECORDED = Path(__file__).with_name("public_surface.json")
_INTERNAL_CONSTRUCTORS = {"EffectModel", "InputError", "Log", "Policy"}


def surface():
    """Each public callable's parameters, and each command's flags."""
    callables = {name: getattr(lb, name) for name in lb.__all__} | {"Log.from_arrays": lb.Log.from_arrays}
    (commands,) = build_parser()._subparsers._group_actions
    return {
        **{
            name: [] if name in _INTERNAL_CONSTRUCTORS else list(inspect.signature(one).parameters)
            for name, one in callables.items()
        },
        **{f"logged-bandits {name}": list(one._option_string_actions) for name, one in commands.choices.items()},
    }


def test_the_public_surface_is_the_recorded_one():
    assert surface() == json.loads(RECORDED.read_text())
