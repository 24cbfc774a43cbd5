"""What about these new cases?"""

import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import compress
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from logged_bandits.base.errors import InputError, Notice, by_kind
from logged_bandits.base.merging import merged
from logged_bandits.base.passwords import without_passwords
from logged_bandits.base.stored import Content
from logged_bandits.base.wording import printable, quoted
from logged_bandits.catalogues.event_ranker import EventRule
from logged_bandits.catalogues.item_rule import ItemRecommender
from logged_bandits.catalogues.words import shortlisting
from logged_bandits.doses.words import mean_amount
from logged_bandits.io.atomic import write_files
from logged_bandits.io.events import ABOUT_POSITIONS, had_block_events
from logged_bandits.io.files import check_file_options
from logged_bandits.io.partitions import SLICE_ROWS, LargeTable, batch_rows
from logged_bandits.io.places import check_outputs, places_read
from logged_bandits.io.reading import Format, open_source
from logged_bandits.io.writing import check_table_path, table_writer
from logged_bandits.logs.list_feature import ListFeature
from logged_bandits.options.values import check_numbers
from logged_bandits.parallel.cluster import distributed_map
from logged_bandits.policies.barring import Barring
from logged_bandits.policies.policy import Policy
from logged_bandits.policies.reasons import checked_reasons
from logged_bandits.policies.recommender import Recommender, Serving
from logged_bandits.policies.rule import Rule
from logged_bandits.policies.unlike_cases import UnlikeCases
from logged_bandits.report.words import fine_percent, percent, shares
from logged_bandits.sources.passes import joined, settle_styles
from logged_bandits.storage.model_file import model_places
from logged_bandits.tables.labels import key_of
from logged_bandits.tables.served_columns import (
    CHOSEN_ACTION,
    RECOMMENDED_ACTION,
    served_columns,
)
from logged_bandits.tables.table import Table
from logged_bandits.tables.units import refuse_if_all_fractions
from logged_bandits.workflows.opening import load
from logged_bandits.workflows.options import running

_OWN_KEYS = ("action_shares", "mean_dose", "deferred_share", "recommended_items", "new_item_share", "shortlist")
_OF_EARLIER_CHOICE = re.compile(r"(recommended|reason|contribution)_\d+|chosen_\w+|runner_up|margin\w*")
_RENAMED = Notice.note(
    "columns_renamed", "The table already had columns that predict adds. They are kept as 'previous ...'."
)


class _Done(NamedTuple):
    """The totals of several batches can be merged."""

    rows: int
    first_choices: dict[Any, int]  # The rows of each label or amount.
    counts: dict[str, int]  # The recommender's own.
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
    explain: int | None = None,
    bar: Sequence[str] | None = None,
    available_prefix: str | None = None,
    allowed_prefix: str | None = None,
    format: Format | None = None,
    sheet: str | None = None,
    encoding: str = "utf-8",
    query: str | None = None,
    threads: int | None = None,
    scheduler: str | None = None,
    quiet: bool = False,
) -> dict[str, Any]:
    """Write the table's rows with their recommended actions, a batch at a time, and return what was done."""
    check_numbers({"top": top, "explore": explore, "explain": explain, "seed": seed, "threads": threads})
    check_table_path(out)
    check_outputs({out: "--out"}, [*places_read(source, items), *model_places(model)])
    check_file_options(source, items, format=format, sheet=sheet, encoding=encoding, query=query)
    policy = load(model)
    exploring = policy.exploring(explore, unit, seed)
    reasons = 0 if explain is None else checked_reasons(explain)
    barring = Barring.of(bar, available_prefix, allowed_prefix)
    serving = Serving(
        exploring=exploring, items=items, top=top, candidates=candidates, encoding=encoding, barring=barring
    )
    recommender = policy.serving(serving)
    multiline = isinstance(policy.rule, EventRule) or had_block_events(policy.features, policy.available_columns)
    table = open_source(source, format=format, sheet=sheet, encoding=encoding, query=query, multiline=multiline)
    most_rows = batch_rows(len(policy.encoder.columns) + recommender.added_width + 2 * reasons)
    if recommender.reads_whole_table and isinstance(table, LargeTable):
        settle_styles(table, table.head.names)
        table = joined([(batch, np.zeros(0)) for batch in table.batches()])[0]
    elif isinstance(table, Table) and not recommender.reads_whole_table and len(table) > min(most_rows, SLICE_ROWS):
        table = LargeTable.of(table)
    done = _Done(0, {}, {}, 0, {}, UnlikeCases(0, {}, {}))

    def decided() -> Iterator[pa.Table]:
        nonlocal done
        task = partial(_decide, recommender, reasons)
        for cells, batch in distributed_map(task, _numbered(table, most_rows), label="Deciding"):
            done = merged(done, batch)
            yield cells
        for notice in done.notices.values():
            refuse_if_all_fractions(notice, done.rows)

    with running(threads, scheduler, quiet):
        if isinstance(table, LargeTable):
            settle_styles(table, filter(None, map(table.head.find, _read_as_numbers(policy))))
        first_rows = table if isinstance(table, Table) else table.head
        if reasons:
            recommender = recommender.explaining(first_rows)
        done = done._replace(notices=by_kind(recommender.notices))
        recommender, raised = recommender.holding_limits(_numbered(table, most_rows))
        notices = list(raised)
        write_files({out: table_writer(decided(), out, notices)})
    shares = {label: count / done.rows for label, count in done.first_choices.items()}
    summary = recommender.summary(shares, done.counts, done.rows)
    about_cases = [*done.unlike.notices(policy.encoder), *recommender.closing_notices(done.counts)]
    return {
        "command": "predict",
        "rows": done.rows,
        "actions": list(summary["action_shares"]),
        "features": policy.features,
        **dict.fromkeys(_OWN_KEYS) | summary,
        "explore": exploring and exploring.share,
        "unit": exploring and exploring.unit,
        "log_options": exploring
        and [
            *_log_options(policy, exploring.unit, barring, first_rows.names),
            *recommender.log_options(items and without_passwords(items)),
        ],
        "explored_share": exploring and done.explored_rows / max(done.rows, 1),
        "prices_raised": any(one.code == "prices_raised" for one in raised),
        "explain": explain,
        "top": top,
        "out": str(out),
        "warnings": [
            {"code": one.code, "level": one.level, "message": one.message}
            for one in (*done.notices.values(), *about_cases, *notices)
        ],
    }


def _log_options(policy: Policy, unit: str, barring: Barring | None, names: list[str]) -> list[str]:
    """The options with which `learn` reads the served file as a log."""
    learned = policy.training_rows
    options = ["--action", CHOSEN_ACTION, "--outcome", learned.outcome, *policy.recommender.unit_options(unit)]
    options += ["--minimize"] * bool(learned.minimize or (isinstance(policy.rule, Rule) and policy.rule.sign < 0))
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
    for flag, prefix in barring.prefixes if barring else ():
        options += [flag, prefix] * (flag not in options)
    if barring and "--allowed-prefix" in options:  # The next log lacks a barred action, so its column is a stray.
        is_barred = ~barring.open_actions(policy.actions)
        by_action = (policy.allowed_columns, *barring.columns(names, policy.actions))
        strays = dict.fromkeys(filter(None, (name for one in by_action for name in compress(one, is_barred))))
        options += [part for name in strays for part in ("--ignore", name)]
    return options


def _read_as_numbers(policy: Policy) -> list[str]:
    others = {one.name for one in policy.encoder.features if one.kind == "category" or isinstance(one, ListFeature)}
    others.add(getattr(policy.rule, "candidates", ""))
    return [name for name in policy.columns if name not in others]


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


def _decide(recommender: Recommender, reasons: int, batch: tuple[int, Table]) -> tuple[pa.Table, _Done]:
    first_row, table = batch
    found = recommender.recommend(table, first_row=first_row)
    explained = recommender.reasons(table, found, reasons) if reasons else {}
    if read := [name for name in recommender.policy.columns if key_of(name) in explained]:
        raise InputError(
            f"--explain would write over {quoted(read)}, which the model reads. Rename that column and learn again, or "
            "use Policy.predict, which gives the reasons apart."
        )
    added = found.columns | explained
    first = added[RECOMMENDED_ACTION]
    stale = filter(_OF_EARLIER_CHOICE.fullmatch, served_columns(table.names))
    names = _making_room(table.names, dict.fromkeys([*added, *stale]))
    ignores_positions = isinstance(recommender, ItemRecommender)
    notices = [one for one in table.notices if not (ignores_positions and one.code in ABOUT_POSITIONS)]
    notices += found.notices + [_RENAMED] * (names != table.names)
    labels, rows = first.drop_null().value_counts().flatten()
    done = _Done(
        rows=len(table),
        first_choices=dict(zip(labels.to_pylist(), rows.to_pylist(), strict=True)),
        counts=found.counts,
        explored_rows=pc.not_equal(added.get(CHOSEN_ACTION, first), first).true_count,
        notices=by_kind(notices),
        unlike=UnlikeCases.of(found.x, recommender.policy.encoder),
    )
    return pa.table([*table.cells.columns, *added.values()], names=[*names, *added]), done


def _making_room(names: list[str], added: Iterable[str]) -> list[str]:
    names = list(names)
    for name in added:
        if name in names:
            kept_as = f"previous {name}"
            while kept_as in names:
                kept_as = f"previous {kept_as}"
            names[names.index(name)] = kept_as
    return names


def predict_summary(done: Content) -> str:
    written = f"Wrote {done['rows']:,} decisions to {printable(done['out'])}"
    given = shares(
        done["action_shares"] | {"current practice": done["deferred_share"]}, count=done["recommended_items"]
    )
    text = f"{written}: {given}." if given else f"{written}."
    if done["mean_dose"] is not None:
        text += f" The mean amount is {mean_amount(done['mean_dose'])}."
    if done["prices_raised"]:
        text += " The policy's prices were raised, so that its limits hold on these cases."
    if done["unit"] is not None:
        command = shlex.join(map(printable, ["logged-bandits", "learn", done["out"], *done["log_options"]]))
        explored = fine_percent(done["explored_share"])
        if not done["explored_share"]:
            text += "\nAct on chosen_action. Nothing was explored, so its outcomes cannot test any other policy."
        elif (done["top"] or 1) > 1:
            text += (
                f"\nShow chosen_action, chosen_2 and so on, which explore for {explored} of cases. For the next log, "
                "give each slot a row, with its item as chosen_action, its chosen_probability and its outcome:"
                f"\n  {command}"
            )
        else:
            text += (
                f"\nAct on chosen_action, which explores for {explored} of cases. With the outcomes added, the file is "
                f"the next log:\n  {command}"
            )
    if done["explain"]:
        text += "\nThe reasons explain the model's choices. They are not causes of the outcome."
    if done["new_item_share"] is not None:
        share = percent(done["new_item_share"])
        text += f"\nNew items, which the policy never learned from, come first for {share} of cases."
    if done["shortlist"]:
        text += f"\n{shortlisting(done['shortlist'])}"
    return text + "".join(f"\n{printable(one['message'])}" for one in done["warnings"] if one["level"] == "note")
