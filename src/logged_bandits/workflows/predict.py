"""What about these new cases?"""

from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from logged_bandits.base.errors import Notice, by_kind
from logged_bandits.base.merging import merged
from logged_bandits.io.atomic import check_folder, check_not_inputs
from logged_bandits.io.events import had_block_events
from logged_bandits.io.files import matches_of
from logged_bandits.io.partitions import SLICE_ROWS, LargeTable
from logged_bandits.io.reading import Format, open_source
from logged_bandits.io.writing import check_table_path, write_table
from logged_bandits.parallel.cluster import distributed_map
from logged_bandits.policies.model_file import load
from logged_bandits.policies.policy import Policy
from logged_bandits.policies.unlike_cases import UnlikeCases
from logged_bandits.results.plain import as_json
from logged_bandits.sources.survey import settle_styles
from logged_bandits.tables.table import Table
from logged_bandits.tables.units import refuse_if_all_fractions
from logged_bandits.workflows.options import running

_RENAMED = Notice(
    "columns_renamed", "The table already had columns that predict adds. They are kept as 'previous ...'."
)


class _Done(NamedTuple):
    counts: np.ndarray  # Of each action, then of the deferred cases.
    notices: dict[object, Notice]
    unlike: UnlikeCases


def predict_file(
    model: str,
    source: str,
    out: Path,
    *,
    format: Format | None,
    sheet: str | None,
    encoding: str,
    threads: int | None,
    scheduler: str | None,
    quiet: bool,
) -> dict[str, Any]:
    """Write the table's rows with their recommended actions, a batch at a time, and return what was done."""
    check_table_path(out)
    check_folder(out.parent)
    check_not_inputs([out], [*matches_of(source), *filter(Path.is_file, [Path(model)])])
    policy = load(model)
    multiline = had_block_events(policy.features, policy.available_columns)
    table = open_source(source, format=format, sheet=sheet, encoding=encoding, multiline=multiline)
    if isinstance(table, Table) and len(table) > SLICE_ROWS:
        table = LargeTable.of(table)
    done = _Done(np.zeros(len(policy.actions) + 1, int), {}, UnlikeCases(0, {}, {}))

    def decided() -> Iterator[pa.Table]:
        nonlocal done
        for cells, batch in distributed_map(partial(_decide, policy), _numbered(table), label="Deciding"):
            done = merged(done, batch)
            yield cells
        for notice in done.notices.values():
            refuse_if_all_fractions(notice, int(done.counts.sum()))

    with running(threads, scheduler, quiet):
        if isinstance(table, LargeTable):
            labels = {feature.name for feature in policy.encoder.features if feature.kind == "category"}
            settle_styles(table, filter(None, (table.head.find(name) for name in policy.columns if name not in labels)))
        notices = write_table(decided(), out)
    shares = done.counts / max(done.counts.sum(), 1)
    return {
        "command": "predict",
        "rows": int(done.counts.sum()),
        "actions": list(policy.actions),
        "features": policy.features,
        "action_shares": dict(zip(policy.actions, shares[:-1].tolist(), strict=True)),
        "deferred_share": float(shares[-1]) if policy.rule.guard else None,
        "out": str(out),
        "warnings": as_json([*done.notices.values(), *done.unlike.notices(policy.encoder), *notices]),
    }


def _numbered(table: Table | LargeTable) -> Iterator[tuple[int, Table]]:
    """Each batch with its first row. A table without rows still has one, for the header."""
    if isinstance(table, Table):
        yield 0, table
        return
    rows = 0
    for batch in table.batches():
        if len(batch):
            yield rows, batch
            rows += len(batch)
    if not rows:
        yield 0, table.head


def _decide(policy: Policy, batch: tuple[int, Table]) -> tuple[pa.Table, _Done]:
    first_row, table = batch
    decisions = policy.decide(table, first_row=first_row)
    added = {
        "recommended_action": pa.array([*policy.actions, policy.deferral]).take(decisions.action),
        **decisions.details,
    }
    names = _making_room(table.names, added)
    notices = [*table.notices, *decisions.notices]
    if names != table.names:
        notices.append(_RENAMED)
    cells = pa.table([*table.cells.columns, *added.values()], names=[*names, *added])
    counts = np.bincount(decisions.action, minlength=len(policy.actions) + 1)
    return cells, _Done(counts, by_kind(notices), UnlikeCases.of(decisions.x, policy.encoder))


def _making_room(names: list[str], added: Iterable[str]) -> list[str]:
    names = list(names)
    for name in added:
        if name in names:
            kept_as = f"previous {name}"
            while kept_as in names:
                kept_as = f"previous {kept_as}"
            names[names.index(name)] = kept_as
    return names
