"""What a result says of a dose-response curve."""

from collections.abc import Sequence

from logged_bandits.base.estimate import LEVEL
from logged_bandits.base.stored import Content
from logged_bandits.base.wording import printable
from logged_bandits.report.charts import common_decimals
from logged_bandits.report.kind_words import Cite
from logged_bandits.report.methods import AIPW
from logged_bandits.report.tables import Cell, Table
from logged_bandits.report.words import Statement, number, outcome, percent, with_interval

_ROWS_IN_SUMMARY = 9
_WELL_SUPPORTED = 0.05


def curve_headline(result: Content) -> str:
    name = printable(result["action"])
    if not result["dose_matters"]:
        if not any(point["unsupported_share"] <= _WELL_SUPPORTED for point in result["dose_curve"]):
            return "This log cannot tell: at every amount, many cases are of a kind that practically never got it."
        return f"No effect of the amount ({name}) is shown."
    known = [point for point in result["dose_curve"] if point["value"]["low"] is not None]
    highest = max(known, key=lambda point: point["value"]["low"])
    lowest = min(known, key=lambda point: point["value"]["high"])
    return (
        f"The amount matters: {printable(result['outcome'])} is shown to be higher at {name} = "
        f"{amount(highest['dose'])} than at {amount(lowest['dose'])}."
    )


def curve_statements(result: Content) -> list[Statement]:
    text = (
        f"{outcome(result)}, had every case been given that amount, by the dr estimator on {result['rows']:,} rows. "
        "Each interval holds on its own, not all at once. For the best amount for each case, use `learn`."
    )
    return [("Curve", text)]


def curve_table(result: Content, curve: Sequence[Content], heading: str = "Adjusted") -> Table:
    decimals = _decimals(curve)
    rows: list[list[str | Cell]] = [[result["action"], f"{heading} ({LEVEL} interval)", "Plain average", "Unsupported"]]
    for point in curve:
        value = Cell(with_interval(point["value"], decimals), point["value"])
        rows.append(
            [amount(point["dose"]), value, number(point["naive"], decimals), percent(point["unsupported_share"])]
        )
    return rows


def summary_tables(result: Content) -> list[Table]:
    """Of a few of the amounts. The page and result.json have all."""
    count = len(result["dose_curve"])
    shown = sorted({round(step * (count - 1) / (_ROWS_IN_SUMMARY - 1)) for step in range(_ROWS_IN_SUMMARY)})
    tables = [curve_table(result, [result["dose_curve"][at] for at in shown])]
    for name, curve in result["other_dose_curves"].items():
        tables.append(curve_table(result, [curve[at] for at in shown], name))
    if groups := result["dose_curves_by"]:
        few = shown[1::3] if len(shown) > 4 else shown
        decimals = _decimals([curve[at] for curve in groups.values() for at in few])
        rows: list[list[str | Cell]] = [[result["by"], "Rows"]]
        rows[0] += [f"At {amount(result['dose_curve'][at]['dose'])}" for at in few]
        for group, curve in groups.items():
            values = (with_interval(curve[at]["value"], decimals) for at in few)
            rows.append([group, f"{result['rows_by'][group]:,}", *values])
        tables.append(rows)
    return tables


def bars(facts: Content) -> list[tuple[float, float, float]]:
    """The histogram of the doses, as each bar's two ends and its height out of 1. An exact dose has no width."""
    exact = facts["amounts"] if facts["levels"] else facts["spikes"]
    rows = dict(zip(facts["amounts"], facts["rows"], strict=True))
    spread = [count for dose, count in rows.items() if dose not in exact]
    cells = zip(facts["edges"], facts["edges"][1:], spread, strict=False)
    densities = [(start, end, count / (end - start)) for start, end, count in cells]
    highest = max((density for *_, density in densities), default=1)
    return [
        *((start, end, density / highest) for start, end, density in densities),
        *((dose, dose, rows[dose] / max(rows.values())) for dose in exact),
    ]


def plotted_values(curve: Sequence[Content]) -> list[float | None]:
    """Those that set the axis. The worst cases of thin amounts would flatten the curve, so they may run off it."""
    supported = [point for point in curve if point["unsupported_share"] <= _WELL_SUPPORTED] or curve
    limits = (point["value"][end] for point in supported for end in ("low", "high"))
    return [*limits, *(point["value"]["value"] for point in curve), *(point["naive"] for point in curve)]


def _decimals(curve: Sequence[Content]) -> int:
    return common_decimals([("", point["value"]) for point in curve])


def curve_methods(result: Content, cite: Cite) -> list[str]:
    text = f"The dose-response curve was estimated at {len(result['dose_curve'])} doses by {AIPW}"
    kernel = f", with the residuals of the doses within {amount(result['bandwidth'])} of each" * bool(
        result["bandwidth"]
    )
    return [f"{text}{cite('aipw', 'dose curve')}{kernel}. Its intervals are pointwise."]


def amount(dose: float) -> str:
    return f"{dose:z,.7g}"


def mean_amount(dose: float) -> str:
    return amount(float(f"{dose:.3g}"))
