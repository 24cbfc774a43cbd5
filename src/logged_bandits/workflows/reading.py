"""From a user's table and options to a log."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

from logged_bandits.base.errors import InputError
from logged_bandits.base.wording import quoted
from logged_bandits.catalogues.reading import with_catalogue
from logged_bandits.doses.reading import with_dose_grid
from logged_bandits.instruments.space import with_instrument
from logged_bandits.io.events import event_roles
from logged_bandits.io.files import check_file_options
from logged_bandits.io.obp import feedback_table, is_bandit_feedback
from logged_bandits.io.partitions import LargeTable
from logged_bandits.io.places import places_read
from logged_bandits.io.reading import Format, open_source
from logged_bandits.logs.counts import expanded
from logged_bandits.logs.log import Log
from logged_bandits.logs.roles import MissingOutcomes, Roles
from logged_bandits.options.declared import OPTIONS
from logged_bandits.options.refusals import COLUMN_OPTIONS, check_combination
from logged_bandits.options.values import given_options
from logged_bandits.screening.columns import feature_columns
from logged_bandits.sequences.log import SequenceLog
from logged_bandits.sources.building import build_log
from logged_bandits.sources.passes import settle_styles
from logged_bandits.sources.streaming import AnyLog, LargeLog
from logged_bandits.survival.follow_up import Measure
from logged_bandits.tables.table import Table
from logged_bandits.workflows.cohorts import cohort_log
from logged_bandits.workflows.kinds import roles_of
from logged_bandits.workflows.sequence_logs import sequence_log

_COLUMN_OPTIONS = {OPTIONS[flag].keyword for flag in COLUMN_OPTIONS.split()} | {"candidates"}
_FILE_OPTIONS = {"format", "sheet", "encoding", "query"}


def read_log(
    source: Any,
    *,
    action: str | None = None,
    outcome: str | None = None,
    propensity: str | float | None = None,
    propensity_prefix: str | None = None,
    available_prefix: str | None = None,
    outcome_range: tuple[float, float] | None = None,
    features: Sequence[str] | str | None = None,
    ignore: Sequence[str] | str = (),
    minimize: bool = False,
    success: object = None,
    cluster: str | None = None,
    weight: str | None = None,
    time: str | None = None,
    randomised: bool = False,
    format: Format | None = None,
    sheet: str | None = None,
    encoding: str = "utf-8",
    categorical: Sequence[str] | str = (),
    count: str | None = None,
    propensity_of: object = None,
    missing_outcomes: MissingOutcomes = "adjust",
    items: Any = None,
    candidates: str | None = None,
    slot: str | None = None,
    event: str | None = None,
    censored: object = None,
    horizon: float | None = None,
    measure: Measure | Literal["total", "final"] = "survival",
    allowed_prefix: str | None = None,
    dose: bool = False,
    dose_range: tuple[float, float] | None = None,
    unit: str | None = None,
    step: str | None = None,
    max_steps: int | None = None,
    finished: str | None = None,
    discount: float = 1.0,
    entry: str | None = None,
    treated_at: str | None = None,
    grace: float | None = None,
    instrument: str | None = None,
    query: str | None = None,
) -> AnyLog | SequenceLog:
    """Read a log of past decisions, with one row for each, and say which column is what.

    Large files are not loaded. Each question that is asked of the log streams them.

    Args:
        source: A path, a glob, a database, a frame with Arrow's stream interface (pandas, Polars, DuckDB), or Open
            Bandit Pipeline's `bandit_feedback`, which needs no column names.
        action: The column of what was done: the treatment, offer or item.
        outcome: The column that says how it turned out: numbers, yes/no, or text with `success`.
        propensity: The column with the probability of the logged action, or one number for all rows. Without this
            or `propensity_prefix`, propensity scores are estimated, unless the action is the `chosen_action` that
            `predict` wrote.
        propensity_prefix: Columns `<prefix><label>` hold every action's probability.
        available_prefix: The columns `<prefix><label>` say whether each action is possible for the case.
        outcome_range: The lowest and highest outcome possible.
        features: Names or `*` patterns of the covariates, which must have been known before the action. By default,
            every other usable column.
        ignore: Names or `*` patterns of columns that are not features.
        minimize: Whether a lower outcome is better.
        success: The outcome's label that counts as 1; the others count as 0.
        cluster: The column shared by rows that are not independent, such as one person's or one site's.
        weight: The column of sampling weights.
        time: The column of when each action was taken. It is adjusted for, and `learn_policy` tests on the latest
            rows.
        randomised: Whether the log is a randomised trial, so that there is no confounding.
        format: "vw" for Vowpal Wabbit's --cb or --cb_adf text, or "dsjson". The outcome is then the cost,
            minimised.
        sheet: The sheet to read, in a workbook with several.
        encoding: The encoding of a text file.
        categorical: Names or `*` patterns of features that are categories, though they look like numbers or IDs.
        count: The column that says how many cases each row stands for.
        propensity_of: With two actions, the one whose probability `propensity` is, whichever was logged.
        missing_outcomes: "adjust" for rows without an outcome, or "drop" them.
        items: A catalogue: a path or a table with a row for each item, which has the `action` column and the item's
            features. True reads the log's actions as a catalogue without features.
        candidates: The column that lists the items on offer in each row. Without it, every item is.
        slot: The column that says where, in a ranked list, the row's item was shown.
        event: For a time to an event: the column that is 0 or no where follow-up was censored. `outcome` is then
            the time observed, and `success` picks one of several kinds of event, with which the others compete.
        censored: The labels of `event` that mean censored, as a list or separated by commas; or "none".
        horizon: The time at which to compare the actions, in the units of `outcome`.
        measure: With `event`: "survival" for the event-free probability at the horizon, or "time" for the
            restricted mean event-free time. With `step` and no event: "total" for the sum of a unit's outcomes, or
            "final" for its last. By default it is "final" where they never differ within a unit.
        allowed_prefix: The columns `<prefix><label>` say whether a policy may give each action, as
            contraindications do. The log may break them.
        dose: Whether the action is an amount, such as a dose or a discount. `propensity` is then its density.
        dose_range: The lowest and highest amount possible. By default, those in the log.
        unit: For sequences of decisions: the column of the patient or user that each row belongs to.
        step: The column of numbers or dates that puts each unit's rows in order.
        max_steps: Keep only so many of each unit's first rows.
        finished: Which of the units that end early had really finished: "all", "none", or a column of yes and no.
            The rest were lost, and are adjusted for.
        discount: For sequences: each later step's outcome is multiplied by this factor once more.
        entry: With `event`: the column of when each case came under observation (late entry). With `unit` too, the
            rows are start and stop rows.
        treated_at: With `event`: the column of when each case started treatment, empty for the untreated. `action`
            may then be left out.
        grace: The grace period: starting treatment by this time is compared with not starting by then.
        instrument: The column of an offer or an assignment, as good as random, where `action` is what was received.
            Policies then choose among its labels, and `propensity` is the offer's.
        query: A SELECT statement, where `source` is a DuckDB or SQLite file, or an address such as `postgresql://`.

    Returns:
        The log. Its length is the number of rows that have an outcome, and it has `actions`, `features` and
        `warnings`.
    """
    items = None if items is False else items
    options = given_options(read_log, dict(locals()))
    check_combination("read_log", options)
    check_file_options(source, items, format=format, sheet=sheet, encoding=encoding, query=query)
    cases, own_roles = _opened(source, options)
    options.pop("query", None)  # Results quote the options, and a query may hold a password.
    table = cases if isinstance(cases, Table) else cases.head
    if any(one is not None for one in (step, entry, treated_at)):
        log = (cohort_log if step is None else sequence_log)(cases, options, places_read(source, None))
        _check_categorical(log.roles, log.table if isinstance(log, Log) else table)
        return log
    roles = roles_of(options | own_roles, table)
    if any(one is not None for one in (items, candidates, slot)):
        roles = with_catalogue(
            roles, cases, True if items is None else items, encoding, candidates=candidates, slot=slot
        )
    roles = roles if instrument is None else with_instrument(roles, instrument, table)
    roles = roles.with_chosen_probability(table)
    _check_categorical(roles, table)
    if count is not None:
        count = str(roles.checked(table).count)
        if isinstance(cases, LargeTable):
            settle_styles(cases, [count])
        cases = expanded(cases, count)
    roles = with_dose_grid(roles, cases, dose_range) if dose else roles
    inputs = places_read(source, items)
    if isinstance(cases, Table):
        return replace(build_log(cases, roles), inputs=inputs)
    return LargeLog(cases, roles.checked(table), inputs=inputs)


def _opened(source: Any, options: Mapping[str, Any]) -> tuple[Table | LargeTable, dict[str, Any]]:
    """The source's table, and the roles that the source itself gives its columns."""
    if is_bandit_feedback(source) and options.keys().isdisjoint(_COLUMN_OPTIONS):
        return feedback_table(source)
    if "format" not in options and not ("outcome" in options and options.keys() & {"action", "treated_at"}):
        raise InputError("Name the columns with --action and --outcome, or read a Vowpal Wabbit log with --format.")
    opened = open_source(source, **{name: options[name] for name in options.keys() & _FILE_OPTIONS})
    head = opened if isinstance(opened, Table) else opened.head
    return opened, event_roles(head) | {"minimize": True} if "format" in options else {}


def _check_categorical(roles: Roles, table: Table) -> None:
    """A pattern may match other columns too, so only those that are named in full must be features."""
    if named := [column for column in map(table.find, roles.categorical) if column]:
        features = feature_columns(table, roles.checked(table))
        if unused := [column for column in named if column not in features]:
            raise InputError(
                f"--categorical would have no effect on {quoted(unused)}, which is not among the features. Take it "
                "out of --categorical, or make it a feature."
            )
