"""How can another program make these decisions?"""

import os
from pathlib import Path
from typing import Any

from logged_bandits.base.errors import InputError
from logged_bandits.base.libraries import required
from logged_bandits.base.stored import Content
from logged_bandits.base.wording import printable, quoted
from logged_bandits.exporting.served import Served
from logged_bandits.io.atomic import write_files
from logged_bandits.io.places import check_outputs, expanded
from logged_bandits.options.declared import DIALECTS
from logged_bandits.policies import sql_text
from logged_bandits.policies.barring import Barring
from logged_bandits.policies.policy import Policy
from logged_bandits.policies.tree_sql import TreeSql, Wording, text_read_by
from logged_bandits.storage.model_file import model_places
from logged_bandits.workflows.opening import load

_EXTRA = "Install it with: pip install 'logged-bandits[export]'"


def export(
    model: Policy | str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    dialect: str | None = None,
    bar: Any = None,
    available_prefix: str | None = None,
    allowed_prefix: str | None = None,
) -> dict[str, Any]:
    """Write a policy as ONNX, or a tree as an SQL expression.

    Args:
        model: A policy, or the path of a saved one.
        out: A file that ends in `.onnx` or `.sql`.
        dialect: For SQL, the database that is to run it.
        bar: An action, or a list of actions, that no case may get.
        available_prefix: The file then reads a column `<prefix><label>` for every action, which says whether the
            action is possible.
        allowed_prefix: The same, for columns that say whether the policy may give the action.

    Returns:
        What the command prints with `--json`, as a dict.
    """
    out = expanded(out)
    dialect = _checked_dialect(out, dialect)
    check_outputs({out: "--out"}, model_places(model))
    policy = model if isinstance(model, Policy) else load(model)
    served = Served.of(policy, Barring.of(bar, available_prefix, allowed_prefix))
    content, inputs = (_as_sql(served, dialect), None) if dialect else _as_onnx(served)
    write_files({out: lambda file: file.write(content)})
    return {
        "command": "export",
        "actions": list(policy.actions),
        "features": policy.features,
        "dialect": dialect,
        "inputs": inputs,
        "mixes_actions": served.rule.mixes_actions,
        "has_limits": served.rule.meets_limits,
        "out": str(out),
        "warnings": [],
    }


def _checked_dialect(out: Path, dialect: str | None) -> str | None:
    suffix = out.suffix.lower()
    if suffix not in (".onnx", ".sql"):
        raise InputError(f"--out {out} must end in .onnx or .sql.")
    if suffix == ".onnx":
        if dialect is not None:
            raise InputError("--dialect would have no effect: it is for a file that ends in .sql. Leave it out.")
        return None
    name = str(dialect).lower().replace("postgresql", "postgres")
    if name not in DIALECTS:
        given = "SQL needs --dialect" if dialect is None else f"--dialect {dialect!r} is not known"
        raise InputError(f"{given}. Choose from {quoted(DIALECTS, 20)}.")
    return name


def _as_onnx(served: Served) -> tuple[bytes, list[dict[str, str]]]:
    required("onnx", needed_by="Exporting to ONNX", cure=_EXTRA)
    from logged_bandits.exporting.onnx_policy import inputs_of, onnx_model

    model = onnx_model(served)
    return model.SerializeToString(), inputs_of(model)


def _as_sql(served: Served, dialect: str) -> bytes:
    policy = served.policy
    if policy.tree is None:
        raise InputError(
            f"Only a tree can be written as SQL, and this policy's method is {policy.method!r}. Learn with --method "
            "tree, or export to a file that ends in .onnx."
        )
    if column := text_read_by(policy):
        raise InputError(
            f"The tree reads the words of {column!r}, which SQL cannot split in the same way. Export it to ONNX."
        )
    wording: Wording = sql_text
    if dialect not in ("duckdb", "postgres"):
        required("sqlglot", needed_by=f"--dialect {dialect}", cure=_EXTRA)
        from logged_bandits.exporting.warehouse_sql import WarehouseWording

        wording = WarehouseWording(dialect, policy.encoder.features)
    return f"{TreeSql(policy, wording, served.gates, served.is_open).expression()}\n".encode()


def export_summary(done: Content) -> str:
    out = printable(done["out"])
    if done["dialect"]:
        lines = [f"Wrote the tree to {out}, as an expression for {done['dialect']} that gives each row's action."]
    else:
        lines = [f"Wrote the policy to {out}. It gives recommended_action, from these inputs of shape (n, 1):"]
        lines += [f"  {printable(one['name'])}: {one['type']}, {printable(one['meaning'])}" for one in done["inputs"]]
        lines.append(
            'A missing value is NaN or "". The action is "" for a case that cannot be read, or has no action open.'
        )
    if done["mixes_actions"]:
        lines.append("Where two actions tie at the limit, it draws one at random, and also gives the probabilities.")
    if done["has_limits"]:
        lines.append(
            "Its limits hold on average for cases like the log's. The file cannot count what it has spent, so monitor "
            "the totals yourself."
        )
    return "\n".join(lines)
