"""What a result says of a catalogue, in a few lines however many items it has."""

from typing import ClassVar

from logged_bandits.base.stored import Content
from logged_bandits.base.wording import counted, printable
from logged_bandits.report.kind_words import SpaceWords
from logged_bandits.report.tables import Table
from logged_bandits.report.words import Statement, fine_percent, in_families, leading, listed, percent, shares

_MOST_LISTED = 12


class ItemWords(SpaceWords):
    """The words for a policy that was learned on Vowpal Wabbit's events, whose actions are still positions."""

    templates: ClassVar = {"choices": "catalogues/choices.html"}
    choice_model = "a penalised conditional logit over the candidates"
    outcome_model = "a penalised model of (case, item) pairs, with item effects and gradient-boosted trees"
    untailored_label = "one ranking for everyone"

    def untailored(self) -> str:
        return "one ranking of the items for everyone"

    def choice(self) -> str:
        result = self.result
        found = result["item_choices"]
        slots = (result["catalogue"] or {}).get("slots")
        what = f"Fill {counted(len(slots), 'slot')} with distinct items," if slots else "Choose an item"
        text = f"{what} case by case (method: {result['method']})."
        used = f"{found['recommended_items']:,} of the {found['items']:,} items"
        rows = "the log's rows" if found["rows"] == result["rows"] else f"{found['rows']:,} of the log's rows"
        text += f" On {rows}, it uses {used}"
        text += f": {shares(result['action_shares'], 3, found['recommended_items'])}." if result["catalogue"] else "."
        if found["shortlist"]:
            text += f" {shortlisting(found['shortlist'])}"
        return text

    def policy_statements(self) -> list[Statement]:
        result = self.result
        found = result["item_choices"]
        sides = [
            f"{whose} {listed(_leading(drivers))}"
            for whose, drivers in (("the case's", found["case_drivers"]), ("the item's", found["item_drivers"]))
            if drivers
        ]
        new = "The policy recommends only items that it has learned from."
        if result["new_item_share"]:
            new = (
                f"{percent(result['new_item_share'])} of the policy's recommendations are items that it never learned "
                "from."
            )
        new += " These results do not cover items that are added later."
        return [
            ("New items", new),
            *([("Drivers", f"The choices depend mostly on {', and '.join(sides)}.")] if sides else []),
        ]


class CatalogueWords(ItemWords):
    templates: ClassVar = {**ItemWords.templates, "overlap": "catalogues/overlap.html"}
    most_named = 2
    most_listed = _MOST_LISTED

    def subject(self) -> str:
        return counted(self.result["catalogue"]["items"], "item")

    def treatments(self) -> str:
        return f"one of {self.subject()}"

    def assumptions(self) -> list[str]:
        catalogue = self.result["catalogue"]
        sentences = ["Every item was on offer in every row."] * (catalogue["candidates"] is None)
        if catalogue["slot"]:
            sentences.append("An item's outcome in its slot does not depend on its neighbours in the list.")
        return sentences

    def statements(self) -> list[Statement]:
        result = self.result
        catalogue = result["catalogue"]
        text = f"{self.subject()}, of which the log shows {catalogue['logged_items']:,}."
        if catalogue["features"]:
            features = listed(in_families(catalogue["features"]), 12)
            text += f" They are known by their IDs, and by features assumed to date from before the log: {features}."
        else:
            text += " They are known by their IDs alone."
        if catalogue["candidates"]:
            text += f" The items on offer in each row are in the column {printable(catalogue['candidates'])}."
        return [("Catalogue", text)]

    def policy_statements(self) -> list[Statement]:
        result = self.result
        if result["command"] == "learn":
            return super().policy_statements()
        sentences = [
            f"{printable(one['name'])} gives {percent(one['new_item_share'])} of cases an item that the log never "
            "shows."
            for one in result["policies"]
            if one.get("new_item_share")
        ]
        return [("New items", " ".join(sentences[:4]))] if sentences else []

    def overlap(self) -> str:
        result = self.result
        found = result["diagnostics"]["item_overlap"]
        return (
            f"The log can evaluate {percent(found['supported_share'])} of the candidates (positivity). The typical "
            f"row offers {found['median_candidates']:,.0f} items, and has an inverse propensity weight of "
            f"{found['median_weight']:,.1f}. The typical logged item has "
            f"{counted(round(found['median_item_rows']), 'row')}."
        )

    def overlap_table(self) -> Table:
        result = self.result
        rows = result["logged_rows"]
        labels = sorted(rows, key=lambda label: -rows[label])[:_MOST_LISTED]
        shown = [[label, f"{rows[label]:,}", fine_percent(result["logged_shares"].get(label, 0))] for label in labels]
        return [["Most shown", "Rows", "Share"], *shown]


def shortlisting(size: int) -> str:
    return (
        "Every candidate is scored by the faster part of the model, and the full model then reorders a shortlist of "
        f"the best {size}."
    )


def _leading(drivers: Content) -> list[str]:
    return ["ID" if name == "(ID)" else name for name in leading(drivers)]
