"""What a result says of a dose, and of a dose-response curve."""

from collections.abc import Sequence
from typing import ClassVar

from logged_bandits.base.estimate import LEVEL
from logged_bandits.base.stored import Content
from logged_bandits.base.wording import printable
from logged_bandits.report.charts import common_decimals
from logged_bandits.report.kind_words import Cite, Question, SpaceWords
from logged_bandits.report.methods import AIPW
from logged_bandits.report.tables import Cell, Table, value_cell
from logged_bandits.report.words import Statement, listed, number, outcome, percent, the_outcome, with_interval

_ROWS_IN_SUMMARY = 9
_WELL_SUPPORTED = 0.05


def curve_headline(result: Content) -> str:
    name = printable(result["action"])
    if not result["dose_matters"]:
        if not any(point["unsupported_share"] <= _WELL_SUPPORTED for point in result["dose_curve"]):
            return "This log cannot tell: for every dose, many cases have no similar cases that got it (no overlap)."
        unshown = f"No effect of {name} on {the_outcome(result)} is shown"
        if lacking := sum(point["unsupported_share"] > _WELL_SUPPORTED for point in result["dose_curve"]):
            doses = len(result["dose_curve"])
            return f"This log cannot tell for {lacking} of the {doses} doses, which lack overlap. {unshown} elsewhere."
        return f"{unshown}."
    known = [point for point in result["dose_curve"] if point["value"]["low"] is not None]
    highest = max(known, key=lambda point: point["value"]["low"])
    lowest = min(known, key=lambda point: point["value"]["high"])
    return (
        f"The dose matters: {the_outcome(result)} is shown to be higher at {name} = {amount(highest['dose'])} than at "
        f"{name} = {amount(lowest['dose'])}."
    )


def curve_statements(result: Content) -> list[Statement]:
    text = (
        f"{outcome(result)} if every case got that dose (the dose-response curve), by the doubly robust estimator on "
        f"{result['rows']:,} rows. The intervals are pointwise. For the best dose for each case, use `learn`."
    )
    return [("Curve", text)]


def curve_table(result: Content, curve: Sequence[Content], heading: str = "Adjusted") -> Table:
    decimals = _decimals(curve)
    rows: list[list[str | Cell]] = [[result["action"], f"{heading} ({LEVEL} CI)", "Unadjusted mean", "Unsupported"]]
    for point in curve:
        value = value_cell(point["value"], decimals)
        rows.append(
            [amount(point["dose"]), value, number(point["naive"], decimals), percent(point["unsupported_share"])]
        )
    return rows


def summary_tables(result: Content) -> list[Table]:
    """The curves at a few of the amounts. The page and result.json have all."""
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


def _decimals(curve: Sequence[Content]) -> int:
    return common_decimals([("", point["value"]) for point in curve])


def curve_methods(result: Content, cite: Cite) -> list[str]:
    text = f"The dose-response curve was estimated at {len(result['dose_curve'])} doses by {AIPW}"
    width = result["bandwidth"]
    kernel = f", with the residuals of the doses within {amount(width)} of each" if width else ""
    return [f"{text}{cite('aipw', 'dose curve')}{kernel}. Its intervals are pointwise."]


def amount(dose: float) -> str:
    return f"{dose:z,.7g}"


def mean_amount(dose: float) -> str:
    return amount(float(f"{dose:.3g}"))


class DoseWords(SpaceWords):
    questions: ClassVar = {
        "effects": Question(
            curve_headline, curve_statements, summary_tables, curve_methods, "doses/effects.html", "Finding"
        )
    }
    references: ClassVar = {
        "dose policy": "Kallus N, Zhou A. Policy evaluation and optimization with continuous treatments. AISTATS "
        "2018:1243-1251.",
        "shift": "Díaz I, van der Laan M. Population intervention causal effects based on stochastic interventions. "
        "Biometrics 2012;68(2):541-549.",
        "dose curve": "Kennedy EH, Ma Z, McHugh MD, Small DS. Non-parametric methods for doubly robust estimation of "
        "continuous treatment effects. J R Stat Soc B 2017;79(4):1229-1245.",
    }
    choice_model = "a model of the dose's conditional density"
    outcome_model = "an ensemble of penalised tensor-product regressions and gradient-boosted trees"
    every_action = "band of doses"
    curve_table = staticmethod(curve_table)  # For the template, as are the next two.

    @staticmethod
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

    @staticmethod
    def plotted_values(curve: Sequence[Content]) -> list[float | None]:
        """The values that set the axis. Limits at poorly supported amounts would flatten the curve, so are left out."""
        supported = [point for point in curve if point["unsupported_share"] <= _WELL_SUPPORTED] or curve
        limits = (point["value"][end] for point in supported for end in ("low", "high"))
        return [*limits, *(point["value"]["value"] for point in curve), *(point["naive"] for point in curve)]

    def subject(self) -> str:
        return f"amounts from {amount(self.result['doses']['lowest'])} to {amount(self.result['doses']['highest'])}"

    def treatments(self) -> str:
        return self.subject()

    def untailored(self) -> str:
        return f"the best single dose ({printable(self.result['best_action'])}, wherever similar cases were given it)"

    def agreement(self) -> str:
        return super().agreement() + ", to within the bandwidth" * bool(self.result["bandwidth"])

    def choice(self) -> str:
        result = self.result
        found = result["recommended_doses"]
        name = printable(result["action"])
        if found["lowest"] == found["highest"]:
            return f"Give every case the same dose: {name} = {amount(found['lowest'])}."
        lower, median, upper = map(amount, found["quartiles"])
        mean, now = mean_amount(found["mean"]), mean_amount(result["doses"]["mean"])
        return (
            f"Choose {name} case by case, among the doses that similar cases were given. The recommended doses run "
            f"from {amount(found['lowest'])} to {amount(found['highest'])}, with a median of {median} and quartiles "
            f"of {lower} and {upper}. Their mean is {mean}, compared with {now} under current practice."
        )

    def statements(self) -> list[Statement]:
        result = self.result
        facts = result["doses"]
        low, high = amount(facts["lowest"]), amount(facts["highest"])
        spikes = listed(map(amount, facts["spikes"]))
        given = f"{len(facts['amounts'])} levels from {low} to {high}" if facts["levels"] else f"From {low} to {high}"
        given += f", with many cases at exactly {spikes}." if spikes else "."
        if result["command"] == "diagnose":
            are_banded = len(result["actions"]) < len(facts["amounts"])
            return [("Doses", given + " The table groups them into bands." * are_banded)]
        width = amount(result["bandwidth"])
        shifts = _are_shifts(result)
        sentences = [given]
        if not result["bandwidth"]:
            sentences.append("Each estimate is for exactly that level.")
        elif result["command"] == "effects":
            sentences.append(
                f"Each point rests on the rows within a bandwidth of {width}. A jump in the outcome is blurred over "
                "that distance, and there the interval holds only for the dose give or take the bandwidth."
            )
        elif not all(shifts):
            drawn = "one of the levels in" if facts["levels"] else "a dose drawn evenly from"
            sentences.append(
                f"A recommended dose is evaluated give or take a bandwidth of {width}: as {drawn} that window, within "
                f"the logged range.{f' Doses of {spikes} are evaluated exactly.' if spikes else ''}"
            )
        if any(shifts):
            sentences.append("A --shift leaves a dose as it was where it would leave the range.")
        if any(shifts) and facts["levels"]:
            sentences.append(
                "A shift that lands between two levels draws one of them, with the new amount as the mean."
            )
        elif any(shifts) and spikes:
            sentences.append(f"A shift from {spikes} is judged give or take {width}, or its own size if that is less.")
        return [("Doses", " ".join(sentences))]

    def methods(self, cite: Cite) -> list[str]:
        result = self.result
        if "dose_curve" in result:
            return []
        shifts = _are_shifts(result)
        sentences = []
        if result["bandwidth"] and not all(shifts):
            sentences.append(
                f"A rule's dose was evaluated as uniform within {amount(result['bandwidth'])} of its recommendation"
                f"{cite('dose policy')}; this bandwidth was fixed without the outcomes."
            )
        if any(shifts):
            sentences.append(
                f"A stated shift left unchanged the doses that it would take out of the range{cite('shift')}."
            )
        return sentences


def _are_shifts(result: Content) -> list[bool]:
    """Whether each evaluated policy is a shift. Only `evaluate` can have one."""
    return [one["shift"] is not None for one in result["policies"]] if "policies" in result else [False]
