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

    def help_for(self, command: str) -> str:
        return self.help_in.get(command, self.help)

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
    Option("--action", TEXT, "COL", "the column of what was done (treatment, offer, item)"),
    Option("--outcome", TEXT, "COL", "the column of how it turned out"),
    Option("--success", TEXT, "LABEL", "the label of a text outcome, or of --event, that counts as 1"),
    Option("--minimize", NOTHING, "", "a lower outcome is better"),
    Option("--features", TEXTS, "A,B", "columns known before the action (default: all others)"),
    Option("--ignore", TEXTS, "A,B", "columns to leave out, such as any recorded later"),
    Option(
        "--out",
        PATH,
        "PATH",
        "the folder for result.json, report.html and model.zip",
        {
            "demo": "the folder for the log and the results",
            "predict": "the file to write, which ends in .csv or .parquet",
            "export": "the file to write, which ends in .onnx or .sql",
        },
    ),
    Option("--effort", TEXT, ("quick", "normal", "thorough"), "quick, normal (the default) or thorough"),
    Option("--categorical", TEXTS, "A,B", "features whose numbers are codes, and not amounts"),
    Option("--propensity", NUMBER_OR_COLUMN, "COL", "the logged action's probability (default: estimated)"),
    Option(
        "--propensity-of",
        TEXT,
        "LABEL",
        "with two actions: --propensity is the probability of this action, whichever was logged",
    ),
    Option("--propensity-prefix", TEXT, "P", "the columns P<label> hold every action's probability"),
    Option("--available-prefix", TEXT, "P", "the columns P<label> say whether each action was possible for the case"),
    Option(
        "--allowed-prefix",
        TEXT,
        "P",
        "the columns P<label> say whether a policy may give each action (contraindications); the log may break them",
    ),
    Option("--outcome-range", RANGE, "LOW,HIGH", "the lowest and highest possible outcome (default: those observed)"),
    Option("--cluster", TEXT, "COL", "rows that share this column are not independent, as one person's or one site's"),
    Option("--weight", TEXT, "COL", "the column of sampling weights"),
    Option("--count", TEXT, "COL", "the column of how many cases each row stands for"),
    Option(
        "--missing-outcomes",
        TEXT,
        ("adjust", "drop"),
        "adjust for missing outcomes as missing at random (the default), or drop their rows",
    ),
    Option(
        "--time",
        TEXT,
        "COL",
        "the column of when each action was taken; it is adjusted for, and learn tests on the latest rows",
    ),
    Option("--randomised", NOTHING, "", "the log is a randomised trial or an A/B test"),
    Option("--sample-rows", COUNT, "N", "fit models on at most N rows, and stream the rest (default: 400000)"),
    Option(
        "--event",
        TEXT,
        "COL",
        "the column of how follow-up ended: 1 or yes for the event, 0 or no if censored; --outcome is then the "
        "follow-up time",
    ),
    Option("--censored", TEXT, "A,B", "the labels of --event that mean censored, or none"),
    Option("--horizon", NUMBER, "T", "the time at which to compare the actions, in the units of --outcome"),
    Option(
        "--measure",
        TEXT,
        ("survival", "time", "total", "final"),
        "with --event: the event-free probability (survival, the default) or the restricted mean (time); with "
        "--step: the total of a unit's outcomes, or its final one",
    ),
    Option(
        "--entry",
        TEXT,
        "COL",
        "the column of when each case came under observation (late entry); with --unit, the start of each start and "
        "stop row",
    ),
    Option("--treated-at", TEXT, "COL", "the column of when each case started treatment; empty for the untreated"),
    Option("--grace", NUMBER, "G", "compare starting treatment by this time with not starting by then"),
    Option("--step", TEXT, "COL", "the column of numbers or dates that put each unit's rows in order"),
    Option("--max-steps", COUNT, "N", "keep only each unit's first N rows"),
    Option(
        "--finished",
        TEXT,
        "X",
        "which of the units that end early had finished, and were not lost to follow-up: all, none or a yes/no column",
    ),
    Option("--discount", NUMBER, "G", "multiply each later step's outcome by this factor once more (default: 1)"),
    Option(
        "--follow",
        NUMBER,
        "SHARE",
        "the regime decides this share of the steps, and current practice the rest (default: 1)",
        {"learn": "test the regime at this share of the steps (default: as many as the log can test)"},
    ),
    Option(
        "--instrument",
        TEXT,
        "COL",
        "the column of what was offered or assigned, as good as at random; --action is then what was received",
    ),
    Option("--dose", NOTHING, "", "the action is an amount (a continuous treatment); --propensity is then its density"),
    Option("--dose-range", RANGE, "LOW,HIGH", "the lowest and highest possible dose (default: those observed)"),
    Option(
        "--bandwidth", NUMBER, "H", "evaluate each dose give or take this much (default: from the spread of the doses)"
    ),
    Option(
        "--items",
        OPTIONAL_TEXT,
        "FILE",
        "the action is an item of a catalogue. FILE has a row for each item, with the --action column and "
        "the features; without FILE, items are known by ID",
        {"predict": "the items to choose from, new ones too (default: those of the log)"},
    ),
    Option(
        "--candidates",
        TEXT,
        "COL",
        "the column of the items on offer: a list, or IDs separated by spaces or | (default: all)",
        {"predict": "the column of the items on offer to each case (default: the log's column)"},
    ),
    Option("--no-candidates", NOTHING, "", "offer every item to each case"),
    Option("--slot", TEXT, "COL", "the column of the item's position in a ranked list"),
    Option("--top", WHOLE, "K", "rank this many distinct items for each case"),
    Option(
        "--scores", PATH, "FILE", "write each row's propensities and doubly robust scores to a .csv or .parquet file"
    ),
    Option("--also", TEXTS, "COL", "report this outcome too, such as a harm; repeatable"),
    Option(
        "--gamma",
        NUMBERS,
        "X",
        "add bounds for unmeasured confounding of this odds ratio to the JSON and the page; repeatable",
    ),
    Option(
        "--monitor",
        COUNT,
        "N",
        "the number of rows that you plan to log; the verdict then holds however often you look",
    ),
    Option(
        "--adaptive",
        NOTHING,
        "",
        "the logging policy was still learning, as a bandit is; needs --time and --propensity",
    ),
    Option("--format", TEXT, ("vw", "dsjson"), "read a Vowpal Wabbit log, which needs no column options"),
    Option("--query", TEXT, "SQL", "the rows to read, from a DuckDB or SQLite file or a postgresql:// address"),
    Option("--sheet", TEXT, "NAME", "the sheet to read, in a workbook with several"),
    Option("--encoding", TEXT, "NAME", "the encoding of a text file (default: utf-8)"),
    Option("--against", TEXT, "X", "compare with an action, a column or a model.zip"),
    Option("--by", TEXT, "COL", "also report each subgroup of this column"),
    Option("--method", TEXT, "M", "the learner: {choices} (default: auto)"),
    Option(
        "--objective", TEXT, ("doubly-robust", "paper"), f"{_PAPERS}: what training maximises (default: doubly-robust)"
    ),
    Option(
        "--strength",
        GRID,
        "X",
        f"{_PAPERS}: the strength of the penalty (default: chosen on validation rows)",
        {"effects": "for cfr: the strength of the penalty (default: chosen on validation rows)"},
    ),
    Option("--depth", COUNT, "N", "for tree: its depth, 1, 2 or 3 (default: 2)"),
    Option("--min-leaf", COUNT, "N", "for tree: the fewest training rows in a leaf (default: 1%%, and at least 20)"),
    Option("--time-limit", NUMBER, "SECONDS", "for tree: how long to search at depth 3 (default: 30)"),
    Option(
        "--holdout",
        NUMBER,
        "SHARE",
        "test once, on this share of the rows (default: test block by block, on 80%%)",
        {"effects": "the share of the rows that tests the model of each case's effect (default: 0.3)"},
    ),
    Option(
        "--no-refit",
        NOTHING,
        "",
        "test once, on 30%% of the rows, and save the tested policy",
        {"effects": "save the tested model, not one refitted on all rows"},
    ),
    Option("--decide-on", TEXTS, "A,B", "the policy reads only these features; all features are still adjusted for"),
    Option(
        "--cost",
        BY_LABEL,
        "LABEL=X",
        "an action's cost, as a number or a column; repeatable. With --dose, X alone is the cost of one unit",
    ),
    Option("--budget", NUMBER, "X", "the most that the mean cost per case may be"),
    Option("--capacity", BY_LABEL, "LABEL=SHARE", "the largest share that may get an action; repeatable"),
    Option(
        "--outcome-worth",
        NUMBER,
        "X",
        "what a unit of outcome is worth, in the units of --cost; the policy then maximises net benefit",
    ),
    Option("--at-most", BY_LABEL, "COL=X", "the most that another outcome's mean may be; repeatable"),
    Option("--at-least", BY_LABEL, "COL=X", "the least that another outcome's mean may be; repeatable"),
    Option("--cautious", NOTHING, "", "leave a case to current practice where overlap is poor or the gain is small"),
    Option("--reference", TEXT, "LABEL", "the action to compare with (default: a control, or the first)"),
    Option("--criterion", TEXT, ("likelihood", "risk"), "for gp: what its kernel is fitted to (default: likelihood)"),
    Option(
        "--distance",
        TEXT,
        ("wasserstein", "mmd", "linear-mmd"),
        "for cfr: the distance between the actions that it penalises (default: wasserstein)",
    ),
    Option("--always", TEXTS, "LABEL", "the policy that gives this action to every case"),
    Option("--policy-column", TEXTS, "COL", "a column with the policy's action for each row"),
    Option("--policy-prefix", TEXTS, "P", "the columns P<label> hold the policy's probability of each action"),
    Option("--policy", TEXTS, "MODEL", "a policy that was saved as a model.zip"),
    Option("--sequence", TEXTS, "A,B,A", "with --step: the regime that takes these actions, one at each step"),
    Option("--shift", TEXTS, "X", "with --dose: the policy that gives each case this much more than it got"),
    Option(
        "--policy-probability",
        TEXTS,
        "COL",
        "a column with a black-box policy's probability of the logged action (estimator: snips)",
    ),
    Option("--estimator", TEXTS, "E", "{choices} (default: dr); the first gives the verdict"),
    Option(
        "--explore",
        NUMBER,
        "SHARE",
        "try other actions for this share of cases; needs --unit",
        {"plan": "the share of cases that would explore (default: 0.1)"},
    ),
    Option("--explain", WHOLE, "K", "add the K features that most affected each decision"),
    Option("--bar", TEXTS, "LABEL", "an action that no case may get; repeatable"),
    Option("--dialect", TEXT, "NAME", f"the kind of SQL: {', '.join(DIALECTS)}"),
    Option("--detect", NUMBER, "GAIN", "the gain to plan for (default: the gain in this log)"),
    Option(
        "--unit",
        TEXT,
        "COL",
        "the column of the user or patient that each row belongs to",
        {"predict": "the column of each case's ID, which fixes its random draw"},
    ),
    Option("--json", NOTHING, "", "print one JSON object in place of the summary"),
    Option("--seed", WHOLE, "N", "the seed of every random choice (default: 0)"),
    Option("--threads", WHOLE, "N", "the number of threads (default: one per core); the answer does not depend on it"),
    Option("--scheduler", TEXT, "ADDRESS", "run on a Dask cluster, such as tcp://host:8786"),
    Option("--quiet", NOTHING, "", "show no progress"),
)
OPTIONS = {option.flag: option for option in _DECLARED}


def option_name(keyword: str, value: object = None) -> str:
    """An option's flag, or its keyword if only Python takes it, as it does models and predictions."""
    name = keyword.replace("_", "-")
    flag = f"--no-{name}" if f"--no-{name}" in OPTIONS and value is not None and not value else f"--{name}"
    return keyword if keyword.endswith(("_model", "_predictions")) else flag
