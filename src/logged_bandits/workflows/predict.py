"""What about these new cases?"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from logged_bandits.base.errors import Notice, by_kind
from logged_bandits.base.merging import merged
from logged_bandits.io.atomic import write_files
from logged_bandits.io.events import ABOUT_POSITIONS, had_block_events
from logged_bandits.io.file_options import check_file_options
from logged_bandits.io.partitions import SLICE_ROWS, LargeTable, batch_rows
from logged_bandits.io.places import check_outputs, places_read
from logged_bandits.io.reading import Format, open_source
from logged_bandits.io.writing import check_table_path, table_writer
from logged_bandits.logs.list_feature import ListFeature
from logged_bandits.options.values import check_numbers
from logged_bandits.parallel.cluster import distributed_map
from logged_bandits.policies.dose_policy import DosePolicy
from logged_bandits.policies.event_policy import EventPolicy, EventRanker
from logged_bandits.policies.exploration import Exploring
from logged_bandits.policies.item_policy import ItemPolicy, Ranker
from logged_bandits.policies.model_file import load, model_places
from logged_bandits.policies.policy import Policy, refuse_item_options
from logged_bandits.policies.recommendations import new_item_notices
from logged_bandits.policies.unlike_cases import UnlikeCases
from logged_bandits.sources.survey import settle_styles
from logged_bandits.tables.labels import MOST_ACTIONS
from logged_bandits.tables.served_columns import CHOSEN_ACTION, CHOSEN_PROBABILITY, RECOMMENDED_ACTION
from logged_bandits.tables.table import Table
from logged_bandits.tables.units import refuse_if_all_fractions
from logged_bandits.workflows.options import running

_COLUMNS_OF_ACTION = 5  # Its expected outcome, its probability, and its effect with two limits.
_RENAMED = Notice(
    "columns_renamed", "The table already had columns that predict adds. They are kept as 'previous ...'."
)


class _Done(NamedTuple):
    """Those of several batches merge."""

    rows: int
    counts: dict[Any, int]  # Of the first recommendations, by label or amount.
    new_items: int
    shortlisted_rows: int
    explored_rows: int
    notices: dict[object, Notice]
    unlike: UnlikeCases


def predict_file(
    model: str,
    source: str,
    out: Path,
    *,
    items: str | None = None,
    top: int | None = None,
    candidates: str | Literal[False] | None = None,
    explore: float | None = None,
    unit: str | None = None,
    seed: int = 0,
    format: Format | None = None,
    sheet: str | None = None,
    encoding: str = "utf-8",
    threads: int | None = None,
    scheduler: str | None = None,
    quiet: bool = False,
) -> dict[str, Any]:
    """Write the table's rows with their recommended actions, a batch at a time, and return what was done."""
    check_numbers({"top": top, "explore": explore, "seed": seed, "threads": threads})
    check_table_path(out)
    check_outputs({out: "--out"}, [*places_read(source, items), *model_places(model)])
    check_file_options(source, items, format=format, sheet=sheet, encoding=encoding)
    exploring = Exploring.of(explore, unit, seed)
    policy = load(model)
    policy.check_explores(exploring.share if exploring else 0)
    ranker = _ranker(policy, encoding, exploring, items=items, top=top, candidates=candidates)
    multiline = isinstance(policy, EventPolicy) or had_block_events(policy.features, policy.available_columns)
    table = open_source(source, format=format, sheet=sheet, encoding=encoding, multiline=multiline)
    most_rows = batch_rows(len(policy.encoder.columns) + _added_width(policy, top))
    if isinstance(table, Table) and len(table) > min(most_rows, SLICE_ROWS):
        table = LargeTable.of(table)
    done = _Done(0, {}, 0, 0, 0, by_kind(ranker.notices if ranker else ()), UnlikeCases(0, {}, {}))

    def decided() -> Iterator[pa.Table]:
        nonlocal done
        task = partial(_rank, ranker) if ranker else partial(_decide, policy, exploring)
        for cells, batch in distributed_map(task, _numbered(table, most_rows), label="Deciding"):
            done = merged(done, batch)
            yield cells
        for notice in done.notices.values():
            refuse_if_all_fractions(notice, done.rows)

    with running(threads, scheduler, quiet):
        if isinstance(table, LargeTable):
            settle_styles(table, filter(None, map(table.head.find, _read_as_numbers(policy))))
        policy, raised = policy.holding_limits(_numbered(table, most_rows))
        notices = list(raised)
        write_files({out: table_writer(decided(), out, notices)})

    shares = {label: count / done.rows for label, count in done.counts.items()}
    actions = list(policy.actions) if len(policy.actions) <= MOST_ACTIONS and items is None else []
    mean_dose = None
    if isinstance(policy, DosePolicy):
        of_amounts = np.array([shares.get(amount, 0.0) for amount in policy.grid.amounts.tolist()])
        mean_dose = float(of_amounts @ policy.grid.amounts) if done.rows else None
        actions = list(policy.grid.band_labels)
        shares = dict(zip(actions, (of_amounts @ policy.grid.in_band).tolist(), strict=True))
    actions += sorted(shares.keys() - {*actions, policy.deferral}, key=lambda label: (-shares[label], label))
    about_cases = [*done.unlike.notices(policy.encoder), *new_item_notices(done.new_items)]
    return {
        "command": "predict",
        "rows": done.rows,
        "actions": actions[:MOST_ACTIONS],
        "features": policy.features,
        "action_shares": {label: shares.get(label, 0.0) for label in actions[:MOST_ACTIONS]},
        "mean_dose": mean_dose,
        "deferred_share": shares.get(policy.deferral, 0.0) if policy.rule.guard else None,
        "recommended_items": len(shares) if isinstance(ranker, Ranker) else None,
        "new_item_share": done.new_items / max(done.rows, 1) if ranker else None,
        "shortlist": ranker.policy.rule.shortlist if ranker and done.shortlisted_rows else None,
        "explore": exploring and exploring.share,
        "unit": exploring and exploring.unit,
        "log_options": exploring and _log_options(policy, ranker, exploring.unit, items),
        "explored_share": exploring and done.explored_rows / max(done.rows, 1),
        "prices_raised": bool(raised),
        "out": str(out),
        "warnings": [
            {"code": one.code, "message": one.message} for one in (*done.notices.values(), *about_cases, *notices)
        ],
    }


def _log_options(policy: Policy, ranker: Ranker | EventRanker | None, unit: str, items: str | None) -> list[str]:
    """Those that read the served file as a log."""
    learned = policy.training_rows
    options = ["--action", CHOSEN_ACTION, "--outcome", learned.outcome, "--cluster", unit]
    options += ["--dose"] * isinstance(policy, DosePolicy)
    options += ["--minimize"] * bool(learned.minimize or policy.rule.sign < 0)
    options += [] if learned.success is None else ["--success", learned.success]
    if learned.event is not None:
        options += ["--event", learned.event, "--horizon", f"{learned.horizon:.15g}", "--measure", str(learned.measure)]
        options += [] if learned.censored is None else ["--censored", ",".join(learned.censored) or "none"]
    for flag, columns in (
        ("--available-prefix", policy.available_columns),
        ("--allowed-prefix", policy.allowed_columns),
    ):
        for column, label in zip(columns, policy.actions, strict=False):
            if column and flag not in options:
                options += [flag, column[: -len(label)].rstrip()]
    if isinstance(ranker, Ranker):
        options += ["--items", items or "ITEMS"] if ranker.catalogue.declared else ["--items"]
        options += ["--candidates", ranker.candidates] if ranker.candidates else []
    return options


def _ranker(policy: Policy, encoding: str, exploring: Exploring | None, **options: Any) -> Ranker | EventRanker | None:
    if isinstance(policy, ItemPolicy):
        return Ranker.of(policy, encoding=encoding, exploring=exploring, **options)
    if isinstance(policy, EventPolicy):
        return EventRanker.of(policy, exploring=exploring, **options)
    refuse_item_options(**options)
    return None


def _read_as_numbers(policy: Policy) -> list[str]:
    others = {one.name for one in policy.encoder.features if one.kind == "category" or isinstance(one, ListFeature)}
    others.add(getattr(policy, "candidates", ""))
    return [name for name in policy.columns if name not in others]


def _added_width(policy: Policy, top: int | None) -> int:
    """About how many cells a row gains. A catalogue's candidates are scored in blocks of their own."""
    return (top or 1) + (0 if isinstance(policy, ItemPolicy) else _COLUMNS_OF_ACTION * len(policy.actions))


def _numbered(table: Table | LargeTable, most_rows: int) -> Iterator[tuple[int, Table]]:
    """Each batch with its first row. A table without rows still has one, for the header."""
    if isinstance(table, Table):
        yield 0, table
        return
    rows = 0
    for batch in table.batches():
        for start in range(0, len(batch), most_rows):
            yield rows + start, batch.take(slice(start, start + most_rows))
        rows += len(batch)
    if not rows:
        yield 0, table.head


def _decide(policy: Policy, exploring: Exploring | None, batch: tuple[int, Table]) -> tuple[pa.Table, _Done]:
    first_row, table = batch
    decisions = policy.decisions(table, first_row=first_row, exploring=exploring)
    labels = pa.array(policy.grid.amounts if isinstance(policy, DosePolicy) else [*policy.actions, policy.deferral])
    added = {RECOMMENDED_ACTION: labels.take(decisions.action)} | _chosen(labels, decisions.chosen, decisions.details)
    return _written(table, added, decisions.notices, UnlikeCases.of(decisions.x, policy.encoder))


def _rank(ranker: Ranker | EventRanker, batch: tuple[int, Table]) -> tuple[pa.Table, _Done]:
    _, table = batch
    found = ranker.recommend(table)
    table = replace(table, notices=tuple(one for one in table.notices if one.code not in ABOUT_POSITIONS))
    added = {f"recommended_{place + 1 if place else 'action'}": found.column(place) for place in range(ranker.top or 1)}
    added |= _chosen(found.labels, found.chosen, found.details)
    cells, done = _written(table, added, found.notices, UnlikeCases.of(found.x, ranker.policy.encoder))
    return cells, done._replace(new_items=int(found.new.sum()), shortlisted_rows=len(table) * found.shortlisted)


def _chosen(labels: pa.Array, chosen: np.ndarray | None, details: dict[str, Any]) -> dict[str, Any]:
    """The details, after any chosen action and its probability."""
    if chosen is None:
        return details
    action = labels.take(pa.array(chosen, mask=chosen < 0))
    return {CHOSEN_ACTION: action, CHOSEN_PROBABILITY: details[CHOSEN_PROBABILITY], **details}


def _written(table: Table, added: dict[str, Any], notices: list[Notice], unlike: UnlikeCases) -> tuple[pa.Table, _Done]:
    of_earlier_choice = rf"recommended_\d+|{CHOSEN_ACTION}|{CHOSEN_PROBABILITY}"
    stale = [
        name for name in table.names if re.fullmatch(of_earlier_choice, name) and RECOMMENDED_ACTION in table.names
    ]
    names = _making_room(table.names, dict.fromkeys([*added, *stale]))
    notices = [*table.notices, *notices]
    if names != table.names:
        notices.append(_RENAMED)
    cells = pa.table([*table.cells.columns, *added.values()], names=[*names, *added])
    labels, rows = added[RECOMMENDED_ACTION].drop_null().value_counts().flatten()
    counts = dict(zip(labels.to_pylist(), rows.to_pylist(), strict=True))
    explored = pc.not_equal(added.get(CHOSEN_ACTION, added[RECOMMENDED_ACTION]), added[RECOMMENDED_ACTION]).true_count
    return cells, _Done(len(table), counts, 0, 0, explored, by_kind(notices), unlike)


def _making_room(names: list[str], added: Iterable[str]) -> list[str]:
    names = list(names)
    for name in added:
        if name in names:
            kept_as = f"previous {name}"
            while kept_as in names:
                kept_as = f"previous {kept_as}"
            names[names.index(name)] = kept_as
    return names
