"""The library leaves the settings of its process alone. Only the command changes them."""

import csv
import json
import os
import platform
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import logged_bandits as lb
from tests.tables import ROLES, noisy_t

# The dependencies come first, since what importing them does is their own affair.
_PRINT_CHANGED_SETTINGS = """
import csv, gc, json, logging, os, signal, sys
import jax, lightgbm, numpy, optax, pandas, scipy.optimize, threadpoolctl

looked_up = []
sys.addaudithook(lambda event, arguments: event == "ctypes.dlsym" and looked_up.append(arguments[1]))

def settings():
    return {{
        "mallopt": "mallopt" in looked_up,
        "jax": dict(jax.config.values),
        "environment": dict(os.environ),
        "csv": csv.field_size_limit(),
        "signals": [signal.getsignal(one) for one in signal.Signals],
        "logging": logging.root.manager.disable,
        "gc": (gc.isenabled(), gc.get_freeze_count()),
        "numpy": (numpy.geterr(), numpy.random.get_state()[1].tolist()),
        "threads": {{pool["filepath"]: pool["num_threads"] for pool in threadpoolctl.threadpool_info()}},
    }}

before = settings()
{code}
print(json.dumps([name for name, value in settings().items() if value != before[name]]))
"""


def python(*arguments, folder, **variables):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("JAX", "XLA"))}
    environment = inherited | {"XDG_CACHE_HOME": str(folder / "caches"), **variables}
    return subprocess.check_output([sys.executable, *arguments], env=environment, cwd=folder, text=True)


def changed_settings(code, folder):
    return json.loads(python("-c", _PRINT_CHANGED_SETTINGS.format(code=code), folder=folder).splitlines()[-1])


@pytest.mark.slow
def test_the_library_changes_no_setting_and_writes_no_cache(saved, tmp_path):
    saved(noisy_t())
    code = """
import logged_bandits as lb
log = lb.read_log("log.csv", action="action", outcome="y")
lb.learn_policy(log, method="poem", effort="quick", refit=False).save("out")
lb.load("out").predict(lb.read_table("log.csv"))
"""
    assert changed_settings(code, tmp_path) == []
    assert not (tmp_path / "caches").exists()


@pytest.mark.slow
@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc is tuned")
def test_the_command_tunes_its_allocator(tmp_path):
    code = "from logged_bandits.cli.main import console; sys.argv[1:] = ['demo', 'kidney']; console()"
    assert "mallopt" in changed_settings(code, tmp_path)


@pytest.mark.slow
def test_the_command_keeps_compiled_programs(saved, tmp_path):
    command = ["learn", saved(noisy_t()), *ROLES, "--method", "poem", "--effort", "quick", "--no-refit"]
    python("-m", "logged_bandits", *command, folder=tmp_path)
    assert list((tmp_path / "caches/logged-bandits/jax").iterdir())


def test_the_command_keeps_a_cache_folder_that_the_user_chose(tmp_path):
    code = """
from logged_bandits.cli.process import set_up_process
set_up_process()
import jax
print(jax.config.jax_compilation_cache_dir)
"""
    assert python("-c", code, folder=tmp_path, JAX_COMPILATION_CACHE_DIR="mine") == "mine\n"


@pytest.mark.parametrize(("variables", "reserves"), [({}, False), ({"XLA_PYTHON_CLIENT_PREALLOCATE": "true"}, True)])
def test_the_command_lets_jax_reserve_a_gpu_only_if_the_user_asked(variables, reserves, tmp_path):
    code = """
from logged_bandits.cli.process import set_up_process
set_up_process()
from jaxlib.xla_client import generate_pjrt_gpu_plugin_options
print(generate_pjrt_gpu_plugin_options()["preallocate"])
"""
    assert python("-c", code, folder=tmp_path, **variables) == f"{reserves}\n"


def test_long_cells_are_read_on_many_threads_and_the_csv_limit_is_put_back(saved):
    limit = csv.field_size_limit()
    path = saved(f"id,note\n1,{'x' * (limit + 1)}\n2,short\n")
    with ThreadPoolExecutor(4) as pool:
        tables = list(pool.map(lb.read_table, [path] * 16))
    assert {len(table.note[0]) for table in tables} == {limit + 1}
    assert csv.field_size_limit() == limit
