"""What a result with an instrument says."""

from dataclasses import dataclass
from typing import ClassVar

from logged_bandits.base.estimate import LEVEL
from logged_bandits.base.stored import Content
from logged_bandits.base.wording import printable
from logged_bandits.report.effect_sentences import change_in_words
from logged_bandits.report.kind_words import Cite, Question, SpaceWords
from logged_bandits.report.methods import AIPW
from logged_bandits.report.tables import Cell, Table, change_cell, group_effects, value_cell
from logged_bandits.report.words import Statement, decimals_for, number, percent, the_action

_MOST_OFFERS_IN_WORDS = 3
_MOST_TRAITS_IN_WORDS = 3
_CLEAR_TRAIT = 3.0  # Standard errors. Of many features, one differs by chance.


def _treatment(result: Content, side: str = "treated") -> str:
    facts = result["instrument"]
    return printable(f"{facts['received']} = {facts[side]}")


def _headline(result: Content) -> str:
    sentences = []
    for label, effect in list(result["complier_effects"].items())[:_MOST_OFFERS_IN_WORDS]:
        offer = the_action(result, label)
        if effect["value"] is None:
            sentences.append(
                f"{offer} is too weak an instrument, so this log cannot tell the effect of {_treatment(result)}."
            )
        else:
            share = percent(abs(result["uptake"][label]["value"]))
            change = change_in_words(result, _treatment(result), effect)
            sentences.append(
                f"Among the compliers (the {share} of cases whose treatment is changed by the offer, {offer}), "
                f"{change}."
            )
    return " ".join(sentences)


def _statements(result: Content) -> list[Statement]:
    text = (
        f"The intention-to-treat (ITT) effect compares the offer with {the_action(result, result['reference'])}, "
        f"whatever was then received. The uptake is the offer's effect on the share with {_treatment(result)}. Their "
        f"ratio is the local average treatment effect (LATE): the effect of {_treatment(result)}, compared with "
        f"{_treatment(result, 'untreated')}, among the compliers."
    )
    statements = [("Effect", text)]
    for label in list(result["complier_effects"])[:_MOST_OFFERS_IN_WORDS]:
        of_offer = f"With {the_action(result, label)}: " * (len(result["complier_effects"]) > 1)
        if compliers := result["compliers"][label]:
            statements.append(("Compliers", of_offer + _compliers(result, compliers)))
        if bounds := result["effect_bounds"][label]:
            statements.append(("Bounds", of_offer + _bounds(result, bounds, result["offer_effects"][label])))
    return statements


def _compliers(result: Content, compliers: Content) -> str:
    always, never = (percent(compliers[key]) for key in ("always_treated", "never_treated"))
    text = (
        f"Whatever the offer, {always} of cases have {_treatment(result)} (always-takers), and {never} have "
        f"{_treatment(result, 'untreated')} (never-takers). The effect may differ for them."
    )
    clear = [
        f"{_trait_name(one)} averages {_figure(one['compliers']['value'], one)} ({_figure(one['everyone'], one)} in "
        "all cases)"
        for one in compliers["traits"][:_MOST_TRAITS_IN_WORDS]
        if abs(one["difference"]["value"]) > _CLEAR_TRAIT * one["difference"]["std_error"]
    ]
    return f"{text} Among compliers, {'; '.join(clear)}." if clear else text


def _figure(value: float, trait: Content) -> str:
    return number(value, decimals_for(trait["compliers"]))


def _trait_name(trait: Content) -> str:
    return printable(trait["feature"] if trait["level"] is None else f"{trait['feature']} = {trait['level']}")


def _bounds(result: Content, bounds: Content, like: Content) -> str:
    lower, upper, low, high = (
        number(bounds[end], decimals_for(like), signed=True) for end in ("lower", "upper", "low", "high")
    )
    lowest, highest = result["outcome_range"]
    within = "" if result["binary"] else f", if outcomes lie from {lowest:,.10g} to {highest:,.10g}"
    return (
        f"The average treatment effect (ATE) on all cases is only bounded. It lies from {lower} to {upper}{within} "
        f"({low} to {high} with sampling error)."
    )


def _effect_table(result: Content) -> Table:
    decimals = decimals_for(next(iter(result["offer_effects"].values())))
    heading = [
        result["instrument"]["column"],
        f"Offer's effect (ITT, {LEVEL} CI)",
        "Uptake",
        "Effect on compliers (LATE)",
    ]
    rows: list[list[str | Cell]] = [list(heading)]
    for label, effect in result["offer_effects"].items():
        uptake, on_compliers = result["uptake"][label], result["complier_effects"][label]
        rows.append([label, change_cell(effect, decimals), change_cell(uptake, 3), change_cell(on_compliers, decimals)])
    return rows


def _tables(result: Content) -> list[Table]:
    return [_effect_table(result), *([] if result["by"] is None else [group_effects(result, _on_compliers)])]


def _on_compliers(result: Content, label: str) -> str:
    return f"Effect on compliers (offer: {the_action(result, label)})"


def _methods(result: Content, cite: Cite) -> list[str]:
    return [
        f"The instrument's effects on the outcome (intention to treat) and on the receipt of {_treatment(result)} were "
        f"estimated by {AIPW}{cite('aipw')}. Their ratio is the local average treatment effect{cite('compliers')}.",
        f"Its confidence interval inverts the test of Anderson and Rubin{cite('anderson-rubin')}, and was withheld if "
        "the first-stage F statistic was under 10.",
        "The average effect on all records was bounded, and the instrumental inequalities were "
        f"tested{cite('bounds')}.",
    ]


@dataclass(frozen=True)
class InstrumentWords(SpaceWords):
    questions: ClassVar = {
        "effects": Question(_headline, _statements, _tables, _methods, "instruments/effects.html", "Finding")
    }
    chosen = "offers"
    references: ClassVar = {
        "compliers": "Angrist JD, Imbens GW, Rubin DB. Identification of causal effects using instrumental variables. "
        "J Am Stat Assoc 1996;91(434):444-455.",
        "anderson-rubin": "Anderson TW, Rubin H. Estimation of the parameters of a single equation in a complete "
        "system of stochastic equations. Ann Math Stat 1949;20(1):46-63.",
        "bounds": "Balke A, Pearl J. Bounds on treatment effects from studies with imperfect compliance. J Am Stat "
        "Assoc 1997;92(439):1171-1176.",
    }

    def treatments(self) -> str:
        return f"{super().treatments()}; an instrument for {printable(self.result['instrument']['received'])}"

    def unconfounded(self) -> str:
        given = "Given the features" if self.result["adjusted_for"] else "With nothing adjusted for"
        return (
            f"{given}, the instrument {printable(self.result['action'])} was as good as random. The log cannot "
            "confirm this."
        )

    def assumptions(self) -> list[str]:
        if self.result["command"] != "effects":
            return []
        received = printable(self.result["instrument"]["received"])
        return [
            f"The offer changed outcomes only through {received} (the exclusion restriction), and made nobody do the "
            "opposite of what was offered (no defiers)."
        ]

    def statements(self) -> list[Statement]:
        result = self.result
        if result["command"] == "effects":
            return []
        text = (
            f"The actions are the offers in {printable(result['action'])}. The figures are intention-to-treat: they "
            f"describe making an offer, whether or not it leads to {_treatment(result)}."
        )
        return [("Offers", text)]

    def flow(self) -> list[tuple[str, int]]:
        counts = self.result["instrument"]["treated_rows"]
        return [
            (f"Had {_treatment(self.result)} under {the_action(self.result, label)}", rows)
            for label, rows in counts.items()
        ]

    def effect_table(self) -> Table:
        return _effect_table(self.result)

    def offer_table(self) -> Table:
        result = self.result
        decimals = decimals_for(result["current_practice"])
        rows: list[list[str | Cell]] = [[result["action"], "Rows", f"Share with {_treatment(result)}", "Value"]]
        for label, value in result["action_values"].items():
            treated = value_cell(result["treated_shares"][label], 3)
            rows.append([label, f"{result['logged_rows'][label]:,}", treated, value_cell(value, decimals)])
        return rows

    def trait_table(self, label: str) -> Table:
        rows: list[list[str | Cell]] = [["Feature", "Everyone", f"Compliers ({LEVEL} CI)"]]
        for one in self.result["compliers"][label]["traits"]:
            decimals = decimals_for(one["compliers"])
            rows.append([_trait_name(one), number(one["everyone"], decimals), value_cell(one["compliers"], decimals)])
        return rows
