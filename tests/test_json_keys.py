"""JSON keys keep working, and the reference defines them. Add to json_keys.txt what a release adds; never remove."""

import contextlib
import json
import re
from pathlib import Path

import pytest

from tests.json_keys import COMMANDS, key_paths, keys_by_path, write_log

pytestmark = pytest.mark.usefixtures("shared_fits")

TESTS = Path(__file__).parent


@pytest.fixture(scope="module")
def written(cli, tmp_path_factory):
    with contextlib.chdir(tmp_path_factory.mktemp("keys")):
        write_log()
        return [cli(*command.split()).json for command in COMMANDS.values()]


def test_the_keys_are_the_recorded_ones(written):
    assert sorted(key_paths(written)) == (TESTS / "json_keys.txt").read_text().split()


def test_every_key_of_a_saved_result_is_still_written(written):
    saved = key_paths(json.loads(path.read_text()) for path in TESTS.glob("formats/*/*.json"))
    assert "learn.spending.shares.*.low" in saved
    assert saved - key_paths(written) == set()


def test_one_table_of_the_reference_defines_all_the_keys_of_each_object(written):
    reference = (TESTS.parent / "docs/reference/json.md").read_text()
    tables = [
        {key for row in rows.splitlines() for key in re.findall(r"`(\w+)`", row.split("|")[1])}
        for rows in re.findall(r"^\| Key \|.*\n((?:\|.*\n)+)", reference, re.MULTILINE)
    ]
    (common,) = (table for table in tables if "format_version" in table)
    for content in written:
        for path, keys in keys_by_path(content).items():
            own = keys - common - {"demo"} if path == content["command"] else keys
            assert any(own <= table for table in tables), (path, own)
