"""What a result says of a dose."""

from typing import ClassVar

from logged_bandits.base.stored import Content
from logged_bandits.base.wording import printable
from logged_bandits.doses.curve_words import (
    amount,
    bars,
    curve_headline,
    curve_methods,
    curve_statements,
    curve_table,
    mean_amount,
    plotted_values,
    summary_tables,
)
from logged_bandits.report.kind_words import Cite, Question, SpaceWords
from logged_bandits.report.words import Statement, listed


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
    # For the template.
    bars = staticmethod(bars)
    curve_table = staticmethod(curve_table)
    plotted_values = staticmethod(plotted_values)

    def subject(self) -> str:
        return f"amounts from {amount(self.result['doses']['lowest'])} to {amount(self.result['doses']['highest'])}"

    def treatments(self) -> str:
        return self.subject()

    def untailored(self) -> str:
        return f"the best single amount, {printable(self.result['best_action'])}, wherever such cases were given it"

    def agreement(self) -> str:
        return super().agreement() + ", to within the bandwidth" * bool(self.result["bandwidth"])

    def choice(self) -> str:
        result = self.result
        found = result["recommended_doses"]
        name = printable(result["action"])
        if found["lowest"] == found["highest"]:
            return f"Give every case the same amount: {name} = {amount(found['lowest'])}."
        lower, median, upper = map(amount, found["quartiles"])
        mean, now = mean_amount(found["mean"]), mean_amount(result["doses"]["mean"])
        return (
            f"Choose the amount ({name}) case by case, among those that such cases were given: "
            f"{amount(found['lowest'])} to {amount(found['highest'])}, with a median of {median} and the middle half "
            f"from {lower} to {upper}. The mean is {mean}, against {now} now."
        )

    def statements(self) -> list[Statement]:
        result = self.result
        facts = result["doses"]
        low, high = amount(facts["lowest"]), amount(facts["highest"])
        spikes = listed(map(amount, facts["spikes"]))
        given = f"{len(facts['amounts'])} levels from {low} to {high}" if facts["levels"] else f"From {low} to {high}"
        given += f", with many cases at exactly {spikes}." if spikes else "."
        if result["command"] == "diagnose":
            return [
                (
                    "Doses",
                    given + " The table groups them into bands." * (len(result["actions"]) < len(facts["amounts"])),
                )
            ]
        width = amount(result["bandwidth"])
        shifts = _are_shifts(result)
        sentences = [given]
        if not result["bandwidth"]:
            sentences.append("The evidence is for each level exactly.")
        elif result["command"] == "effects":
            sentences.append(
                f"Each point rests on the rows within a bandwidth of {width}. Where the outcome jumps within that "
                "distance, the curve is blurred, and its interval holds only for the amount give or take the bandwidth."
            )
        elif not all(shifts):
            drawn = "one of the levels in" if facts["levels"] else "a dose drawn evenly from"
            sentences.append(
                f"The evidence for an amount is for that amount give or take a bandwidth of {width}: {drawn} that "
                f"window, within the range.{f' That for {spikes} is exact.' if spikes else ''}"
            )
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
            sentences.append(f"A shift left unchanged the doses that it would take out of the range{cite('shift')}.")
        return sentences


def _are_shifts(result: Content) -> list[bool]:
    """For each policy that was judged. Only `evaluate` has any that is."""
    return [one["shift"] is not None for one in result["policies"]] if "policies" in result else [False]
