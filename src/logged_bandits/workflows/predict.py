"""What about these new cases?"""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from logged_bandits.core.errors import InputError, Notice
from logged_bandits.core.results import as_json
from logged_bandits.engine.parallel import using_threads
from logged_bandits.io.atomic import check_folder
from logged_bandits.io.model_file import load
from logged_bandits.io.reading import Format, open_table
from logged_bandits.io.writing import check_table_path, write_table


def predict_file(
    model: str, source: str, out: Path, *, format: Format | None, sheet: str | None, encoding: str, threads: int | None
) -> dict[str, Any]:
    """Write the table's rows with their recommended actions, and return what was done."""
    check_table_path(out)
    check_folder(out.parent)
    if out.exists() and Path(source).exists() and out.samefile(source):
        raise InputError(f"--out {out} is the table itself. Name another file.")
    policy, table = load(model), open_table(source, format=format, sheet=sheet, encoding=encoding)
    with using_threads(threads):
        decisions = policy.decide(table)
    added = {
        "recommended_action": pa.array([*policy.actions, policy.deferral]).take(decisions.action),
        **decisions.details,
    }
    notices, names = [*table.notices, *decisions.notices], list(table.names)
    for name in added.keys() & names:
        kept_as = f"previous {name}"
        while kept_as in names:
            kept_as = f"previous {kept_as}"
        names[names.index(name)] = kept_as
    if names != table.names:
        notices.append(
            Notice(
                "columns_renamed", "The table already had columns that predict adds. They are kept as 'previous ...'."
            )
        )
    notices += write_table(pa.table([*table.cells.columns, *added.values()], names=[*names, *added]), out)
    counts = np.bincount(decisions.action, minlength=len(policy.actions) + 1) / max(len(table), 1)
    return {
        "command": "predict",
        "rows": len(table),
        "actions": list(policy.actions),
        "features": policy.features,
        "action_shares": dict(zip(policy.actions, counts[:-1].tolist(), strict=True)),
        "deferred_share": float(counts[-1]) if policy.rule.guard else None,
        "out": str(out),
        "warnings": as_json(notices),
    }
