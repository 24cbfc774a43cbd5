"""Every option of the command line. A Python keyword of the same name takes the same values, and has the default."""

from collections.abc import Mapping
from enum import Enum, auto
from typing import NamedTuple


class Takes(Enum):
    NOTHING = auto()
    TEXT = auto()
    TEXTS = auto()  # It may be repeated.
    PATH = auto()
    WHOLE = auto()
    COUNT = auto()  # Whole, though in Python it may be written as 1e5.
    NUMBER = auto()
    NUMBERS = auto()  # It may be repeated.
    GRID = auto()  # A number or, in Python, several to choose from.
    RANGE = auto()
    NUMBER_OR_COLUMN = auto()
    BY_LABEL = auto()  # LABEL=X, once for each label. X is a number, a percentage or a column.
    OPTIONAL_TEXT = auto()  # Without its text, it is True.


class Option(NamedTuple):
    flag: str
    takes: Takes
    metavar: str | tuple[str, ...]  # Or the choices.
    help: str
    help_in: Mapping[str, str] = {}  # By command, where it differs.

    @property
    def keyword(self) -> str:
        """A flag that starts with --no- sets its keyword to False."""
        return self.flag.removeprefix("--").removeprefix("no-").replace("-", "_")


NOTHING, TEXT, TEXTS, PATH, WHOLE, COUNT, NUMBER, NUMBERS, GRID, RANGE, NUMBER_OR_COLUMN, BY_LABEL, OPTIONAL_TEXT = (
    Takes
)
ESTIMATORS = ("dr", "dm", "ips", "clipped-ips", "snips", "sndr", "switch", "shrinkage", "log-smoothing", "marginal")
DIALECTS: tuple[str, ...] = (
    "athena",
    "bigquery",
    "clickhouse",
    "databricks",
    "duckdb",
    "mysql",
    "postgres",
    "redshift",
    "snowflake",
)
DIALECTS += ("spark", "sqlite", "trino")
_PAPERS = "for poem, norm-poem, deep-treat and dacpol"

_DECLARED = (
    Option("--action", TEXT, "COL", "what was done"),
    Option("--outcome", TEXT, "COL", "how it turned out"),
    Option("--success", TEXT, "LABEL", "the label of a text outcome that counts as 1, or of the event of interest"),
    Option("--minimize", NOTHING, "", "a lower outcome is better"),
    Option("--features", TEXTS, "A,B", "what was known before the action (default: all else); * matches"),
    Option("--ignore", TEXTS, "A,B", "columns that are not features; * matches"),
    Option(
        "--out",
        PATH,
        "PATH",
        "the folder for result.json, report.html and any model.zip",
        {
            "demo": "the folder for the log and the results",
            "predict": "a file that ends in .csv or .parquet",
            "export": "a file that ends in .onnx or .sql",
        },
    ),
    Option("--effort", TEXT, ("quick", "normal", "thorough"), "default: normal"),
    Option("--categorical", TEXTS, "A,B", "features that are codes, not amounts"),
    Option(
        "--propensity", NUMBER_OR_COLUMN, "COL", "the logged action's probability, or a number (default: estimated)"
    ),
    Option("--propensity-of", TEXT, "LABEL", "with two actions: --propensity is this one's, whichever was logged"),
    Option("--propensity-prefix", TEXT, "P", "columns P<label> hold every action's probability"),
    Option("--available-prefix", TEXT, "P", "columns P<label> say if a case may get that action"),
    Option("--allowed-prefix", TEXT, "P", "columns P<label> say if a policy may give it; the log may break them"),
    Option("--outcome-range", RANGE, "LOW,HIGH", "the possible outcomes (default: those observed)"),
    Option("--cluster", TEXT, "COL", "rows that share it belong together, such as one person's"),
    Option("--weight", TEXT, "COL", "sampling weights"),
    Option("--count", TEXT, "COL", "each row stands for that many cases"),
    Option("--missing-outcomes", TEXT, ("adjust", "drop"), "default: adjust"),
    Option("--time", TEXT, "COL", "dates or numbers; adjusts for drift, and learn tests on the latest rows"),
    Option("--randomised", NOTHING, "", "the log is a trial, so hidden confounding does not apply"),
    Option("--sample-rows", COUNT, "N", "fit on at most N rows, and stream the rest (default: 400000)"),
    Option("--event", TEXT, "COL", "0 or no where follow-up was censored; --outcome is then the time observed"),
    Option("--censored", TEXT, "A,B", "the labels of --event that mean censored, or none"),
    Option("--horizon", NUMBER, "T", "the time at which to judge, in the units of --outcome"),
    Option(
        "--measure",
        TEXT,
        ("survival", "time", "total", "final"),
        "the share free of the event at T (default), or the mean time free; "
        "with --step alone, the sum of a unit's outcomes, or its last",
    ),
    Option(
        "--entry", TEXT, "COL", "when the row came under observation; with --unit, the rows are start and stop rows"
    ),
    Option("--treated-at", TEXT, "COL", "when a treatment that could come late was given; empty for the untreated"),
    Option("--grace", NUMBER, "G", "compare starting that treatment by this time with not starting by then"),
    Option("--step", TEXT, "COL", "numbers or dates that put each unit's rows in order"),
    Option("--max-steps", COUNT, "N", "keep only each unit's first N rows"),
    Option(
        "--finished", TEXT, "X", "all, none or a column: which units that end early had finished; the rest were lost"
    ),
    Option("--discount", NUMBER, "G", "what an outcome is worth for each step that it comes later (default: 1)"),
    Option(
        "--follow",
        NUMBER,
        "SHARE",
        "the regime decides this share of the steps, and current practice the rest (default: 1)",
        {"learn": "test the regime at this share of the steps (default: as many as the log can test)"},
    ),
    Option(
        "--instrument", TEXT, "COL", "what was offered or assigned, as good as at random; --action is what was received"
    ),
    Option("--dose", NOTHING, "", "the action is an amount; --propensity is then its density"),
    Option("--dose-range", RANGE, "LOW,HIGH", "the possible amounts (default: those observed)"),
    Option("--bandwidth", NUMBER, "H", "judge an amount give or take this (default: by their spread)"),
    Option(
        "--items",
        OPTIONAL_TEXT,
        "FILE",
        "a row for each item, with the --action column and its features; without FILE, items go by ID",
        {"predict": "the items to choose from, new ones too (default: those of the log)"},
    ),
    Option(
        "--candidates",
        TEXT,
        "COL",
        "the items on offer: a list, or IDs parted by spaces or | (default: all)",
        {"predict": "the items on offer to each case (default: the log's column)"},
    ),
    Option("--no-candidates", NOTHING, "", "offer every item to each case"),
    Option("--slot", TEXT, "COL", "where in a ranked list the row's item was shown"),
    Option("--top", WHOLE, "K", "rank this many distinct items for each case"),
    Option("--scores", PATH, "FILE", "write each row's propensities and scores, as .csv or .parquet"),
    Option("--also", TEXTS, "COL", "report this outcome too, such as a harm; repeatable"),
    Option("--gamma", NUMBERS, "X", "also bound this hidden bias"),
    Option("--monitor", COUNT, "N", "the planned rows; the verdict then holds however often you look"),
    Option("--adaptive", NOTHING, "", "the logger was still learning; needs --time and --propensity"),
    Option("--format", TEXT, ("vw", "dsjson"), "a Vowpal Wabbit log, which needs no column options"),
    Option("--query", TEXT, "SQL", "the rows to read, from a DuckDB or SQLite file or a postgresql:// address"),
    Option("--sheet", TEXT, "NAME", "of a workbook with several"),
    Option("--encoding", TEXT, "NAME", "of a text file (default: utf-8)"),
    Option("--against", TEXT, "X", "an action, a column of actions or a model.zip (default: current practice)"),
    Option("--by", TEXT, "COL", "also give the gains, or the effects, for each group of this column"),
    Option("--method", TEXT, "M", "{choices} (default: auto)"),
    Option("--objective", TEXT, ("doubly-robust", "paper"), f"{_PAPERS} (default: doubly-robust)"),
    Option(
        "--strength",
        GRID,
        "X",
        f"{_PAPERS} (default: chosen on validation rows)",
        {"effects": "for cfr (default: chosen on validation rows)"},
    ),
    Option("--depth", COUNT, "N", "for tree: 1, 2 or 3 (default: 2)"),
    Option("--min-leaf", COUNT, "N", "for tree: training rows in a leaf (default: 1%%, and at least 20)"),
    Option("--time-limit", NUMBER, "SECONDS", "for tree, at depth 3 (default: 30)"),
    Option(
        "--holdout",
        NUMBER,
        "SHARE",
        "test once, on this share of the rows (default: test forward)",
        {"effects": "tests the model of each case (default: 0.3)"},
    ),
    Option(
        "--no-refit",
        NOTHING,
        "",
        "test once, on 30%% of the rows, and save the tested policy",
        {"effects": "save the tested model, not one refitted on all rows"},
    ),
    Option("--decide-on", TEXTS, "A,B", "it reads only these; all features still adjust"),
    Option("--cost", BY_LABEL, "LABEL=X", "a number or a column; repeatable. With --dose, X alone, for one unit"),
    Option("--budget", NUMBER, "X", "the most that the mean cost per case may be"),
    Option("--capacity", BY_LABEL, "LABEL=SHARE", "the largest share that may get an action; repeatable"),
    Option("--outcome-worth", NUMBER, "X", "what a unit of outcome is worth: maximise that less the costs"),
    Option("--at-most", BY_LABEL, "COL=X", "the most that another outcome's mean may be; repeatable"),
    Option("--at-least", BY_LABEL, "COL=X", "the least that it may be; repeatable"),
    Option("--cautious", NOTHING, "", "defer to current practice where the log is thin or the gain small"),
    Option(
        "--reference", TEXT, "LABEL", "the action to compare with (default: one named like a control, or the first)"
    ),
    Option("--criterion", TEXT, ("likelihood", "risk"), "for gp (default: likelihood)"),
    Option("--distance", TEXT, ("wasserstein", "mmd", "linear-mmd"), "for cfr (default: wasserstein)"),
    Option("--always", TEXTS, "LABEL", "this action, or amount, for every case"),
    Option("--policy-column", TEXTS, "COL", "a column with an action per row"),
    Option("--policy-prefix", TEXTS, "P", "columns P<label> hold probabilities"),
    Option("--policy", TEXTS, "MODEL", "a model.zip"),
    Option("--sequence", TEXTS, "A,B,A", "with --step: these actions, one at each step"),
    Option("--shift", TEXTS, "X", "with --dose: this much more than each case got"),
    Option("--policy-probability", TEXTS, "COL", "a black box's probability of the logged action (estimator: snips)"),
    Option("--estimator", TEXTS, "E", "{choices} (default: dr); the first is the headline"),
    Option(
        "--explore",
        NUMBER,
        "SHARE",
        "leave the best action this often, and write each probability",
        {"plan": "of the next log's cases (default: 0.1)"},
    ),
    Option("--explain", WHOLE, "K", "add the runner-up, the margin over it, and the K features that made most of it"),
    Option("--bar", TEXTS, "LABEL", "an action that no case may get; repeatable"),
    Option("--dialect", TEXT, "NAME", f"for SQL: {', '.join(DIALECTS)}"),
    Option("--detect", NUMBER, "GAIN", "the gain to plan for (default: the one that this log suggests)"),
    Option(
        "--unit",
        TEXT,
        "COL",
        "the user or patient that each row belongs to",
        {"predict": "the user or patient of each case, whose ID fixes the draw"},
    ),
    Option("--json", NOTHING, "", "print one JSON object in place of the summary"),
    Option("--seed", WHOLE, "N", "default: 0"),
    Option("--threads", WHOLE, "N", "default: one per core; the answer does not depend on it"),
    Option("--scheduler", TEXT, "ADDRESS", "run on a Dask cluster, such as tcp://host:8786"),
    Option("--quiet", NOTHING, "", "show no progress"),
)
OPTIONS = {option.flag: option for option in _DECLARED}


def option_name(keyword: str, value: object = None) -> str:
    """An option's flag, or its keyword if only Python takes it, as it does models and predictions."""
    name = keyword.replace("_", "-")
    flag = f"--no-{name}" if f"--no-{name}" in OPTIONS and value is not None and not value else f"--{name}"
    return keyword if keyword.endswith(("_model", "_predictions")) else flag
