"""What a result says of a time to an event."""

from typing import ClassVar

from logged_bandits.base.stored import Content
from logged_bandits.base.wording import printable
from logged_bandits.report.kind_words import Cite, OutcomeWords
from logged_bandits.report.tables import Cell, Table, value_cell
from logged_bandits.report.words import Statement, free_of_event, listed, percent, the_action
from logged_bandits.survival import cohort_words, figure_words
from logged_bandits.survival.endings import RISK

_MOST_NAMED = 6


class FollowUpWords(OutcomeWords):
    template = "survival/curves.html"
    references: ClassVar = {
        "censoring": "Robins JM, Rotnitzky A. Recovery of information and adjustment for dependent censoring using "
        "surrogate markers. In: AIDS Epidemiology. Birkhäuser 1992:297-331.",
        "late entry": "Tsai WY, Jewell NP, Wang MC. A note on the product-limit estimator under right censoring and "
        "left truncation. Biometrika 1987;74(4):883-886.",
        "target trial": "Hernán MA, Robins JM. Using big data to emulate a target trial when a randomized trial is "
        "not available. Am J Epidemiol 2016;183(8):758-764.",
        "e-value": "VanderWeele TJ, Ding P. Sensitivity analysis in observational research: introducing the E-value. "
        "Ann Intern Med 2017;167(4):268-274.",
    }
    or_unobservable = ", or cannot be followed to the horizon"
    or_never_observed = ", or under which they were never followed to the horizon"

    def name(self) -> str:
        return free_of_event(self.result, self.result["follow_up"])

    def of_other_scale(self) -> str:
        return " The effect on the risk of the event has the opposite sign." * self.is_proportion()

    def counted_case(self) -> str:
        return "event-free case"

    def is_proportion(self) -> bool:
        return bool(self.result["follow_up"]["measure"] == "survival")

    def ratio_name(self) -> str:
        return "Event-free ratio"

    def odds_ratio_name(self) -> str:
        return "Event-free odds ratio"

    def assumptions(self) -> list[str]:
        censoring = (
            "Censoring is independent: given the features and the action, censored cases would have fared like those "
            "still followed."
        )
        return [*[censoring] * any(self.result["censored"].values()), *cohort_words.assumptions(self.result)]

    def flow(self) -> list[tuple[str, int]]:
        return cohort_words.flow(self.result)

    def tables(self) -> list[Table]:
        return [figure_words.figure_table(self.result)] if self.result.get("risk_ratios") else []

    def derived_of_policy(self, policy: Content) -> dict[str, Content]:
        """The risk is 1 less the share that is free of the event, and so has no estimate of its own."""
        if self.result["follow_up"]["measure"] != "survival":
            return {}
        change = policy["gain"] if self.result["minimize"] else _negated(policy["gain"])
        return {RISK: {"value": _negated(policy["value"], 1), "change": change}}

    def derived_effects(self) -> dict[str, Content]:
        if self.result["follow_up"]["measure"] != "survival":
            return {}
        risks = {label: _negated(one, 1) for label, one in self.result["action_values"].items()}
        effects = {label: _negated(one) for label, one in self.result["average_effects"].items()}
        return {RISK: {"action_values": risks, "average_effects": effects}}

    def statements(self) -> list[Statement]:
        return [*figure_words.statements(self.result), *cohort_words.statements(self.result), *self._follow_up()]

    def _follow_up(self) -> list[Statement]:
        result = self.result
        facts = result["follow_up"]
        events, competing = (sum(facts[key].values()) for key in ("events", "competing_events"))

        def labelled(key: str) -> str:
            return f" ({printable(facts['event'])} = {listed(facts[key], 20)})" if facts.get(key) else ""

        text = f"By {self._horizon()}, {events:,} of {result['rows']:,} cases had the event{labelled('event_labels')}"
        if facts["competing_labels"]:
            text += (
                f", and {competing:,} had a competing event{labelled('competing_labels')}, which counts as event-free"
            )
        censored = result["censored"]
        if not any(censored.values()):
            return [("Follow-up", f"{text}. None was censored{labelled('censored_labels')} before then.")]
        labels = sorted(censored, key=lambda label: -censored[label])[:_MOST_NAMED]
        rows = result["logged_rows"]
        losses = ", ".join(
            f"{censored[label]:,} ({percent(censored[label] / rows[label])}) with {the_action(result, label)}"
            for label in labels
            if rows[label]
        )
        rest = ", and some of the other actions" * (len(censored) > _MOST_NAMED)
        text += f". Censoring before then{labelled('censored_labels')} was adjusted for: {losses}{rest}."
        return [("Follow-up", text)]

    def methods(self, cite: Cite) -> list[str]:
        result = self.result
        facts = result["follow_up"]
        measure = "event-free probability" if facts["measure"] == "survival" else "restricted mean event-free time"
        sentences = [f"This {measure} rests on {sum(facts['events'].values()):,} events."]
        if competing := sum(facts["competing_events"].values()):
            sentences.append(f"Another {competing:,} were competing events, so risks are cumulative incidences.")
        if censored := sum(result["censored"].values()):
            sentences.append(
                f"The {censored:,} records censored before the horizon were assumed to be censored independently, "
                "given the covariates and the treatment, and were handled by augmented inverse probability of "
                f"censoring weighting{cite('censoring')}, with cross-fitted discrete-time models of each hazard."
            )
        return [*sentences, *cohort_words.methods(result, cite), *figure_words.methods(result, cite)]

    def counts_table(self) -> Table:
        result = self.result
        facts = result["follow_up"]
        columns = {"Rows": result["logged_rows"], "Events": facts["events"], "Censored": result["censored"]}
        if facts["competing_labels"]:
            columns["Competing events"] = facts["competing_events"]
        rows = [[label, *(f"{one[label]:,}" for one in columns.values())] for label in result["actions"]]
        return [[result["action"], *columns], *rows]

    def curve_table(self) -> Table:
        result = self.result
        facts = result["follow_up"]
        rows: list[list[str | Cell]] = [[result["outcome"]]]
        rows += [[f"{time:.10g}"] for time in facts["times"]]
        for label, curve in facts["curves"].items():
            rows[0] += [label, f"{label}, at risk"]
            for row, free, at_risk in zip(rows[1:], curve["free"], curve["at_risk"], strict=True):
                row += [value_cell(free, 3), str(at_risk)]
        return rows

    def _horizon(self) -> str:
        return f"{printable(self.result['outcome'])} = {self.result['follow_up']['horizon']:,.10g}"


def _negated(estimate: Content, start: float = 0.0) -> Content:
    value, low, high = (None if estimate[key] is None else start - estimate[key] for key in ("value", "high", "low"))
    return {**estimate, "value": value, "low": low, "high": high}
