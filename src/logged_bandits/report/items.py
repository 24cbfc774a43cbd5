"""What a result says of a catalogue, in a few lines however many items it has."""

from logged_bandits.base.formats import Content
from logged_bandits.base.wording import counted, printable
from logged_bandits.report.words import Statement, amount, in_families, listed, percent, shares

_NOTABLE_SHARE = 0.1  # Of a driver.
_MOST_DRIVERS_NAMED = 3


def subject(result: Content) -> str:
    if doses := result.get("doses"):
        return "amounts from {} to {}".format(*map(amount, (doses["lowest"], doses["highest"])))
    catalogue = result.get("catalogue")
    return counted(catalogue["items"], "item") if catalogue else counted(len(result["actions"]), "action")


def catalogue_statements(result: Content) -> list[Statement]:
    if not (catalogue := result.get("catalogue")):
        return []
    text = f"{subject(result)}, of which the log shows {catalogue['logged_items']:,}."
    if catalogue["features"]:
        features = listed(in_families(catalogue["features"]), 12)
        text += f" They are known by their IDs, and by features assumed to date from before the log: {features}."
    else:
        text += " They are known by their IDs alone."
    if catalogue["candidates"]:
        text += f" Each row's candidates are in {printable(catalogue['candidates'])}."
    return [("Catalogue", text)]


def assumptions(result: Content) -> list[str]:
    catalogue = result.get("catalogue") or {}
    sentences = []
    if catalogue and catalogue["candidates"] is None:
        sentences.append("Every item was on offer in every row.")
    if catalogue.get("slot"):
        sentences.append("An item's outcome in its slot does not depend on its neighbours in the list.")
    return sentences


def choice(result: Content) -> str:
    """Of `learn`."""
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


def shortlisting(size: int) -> str:
    return f"Every candidate is scored, and the model's trees then reorder a shortlist of the best {size}."


def choice_statements(result: Content) -> list[Statement]:
    if not (found := result.get("item_choices")):
        return []
    sides = [
        f"{whose} {listed(_leading(drivers))}"
        for whose, drivers in (("the case's", found["case_drivers"]), ("the item's", found["item_drivers"]))
        if drivers
    ]
    new = "None of those choices is an item that it never learned from."
    if result["new_item_share"]:
        new = f"Of those choices, {percent(result['new_item_share'])} are items that it never learned from."
    new += " The evidence does not cover items that come later."
    return [("New items", new), *([("Rests on", f"Mostly {', and '.join(sides)}.")] if sides else [])]


def new_item_statements(result: Content) -> list[Statement]:
    """Of `evaluate`."""
    sentences = [
        f"{printable(one['name'])} gives {percent(one['new_item_share'])} of cases an item that the log never shows."
        for one in result["policies"]
        if one.get("new_item_share")
    ]
    return [("New items", " ".join(sentences[:4]))] if sentences else []


def overlap(result: Content) -> str:
    found = result["diagnostics"]["item_overlap"]
    return (
        f"The log supports {percent(found['supported_share'])} of the candidates. The typical row offers "
        f"{found['median_candidates']:,.0f} items, and has a weight of {found['median_weight']:,.1f}. The typical "
        f"logged item has {counted(round(found['median_item_rows']), 'row')}."
    )


def _leading(drivers: Content) -> list[str]:
    notable = [name for name, share in drivers.items() if share >= _NOTABLE_SHARE] or list(drivers)
    return ["ID" if name == "(ID)" else name for name in notable[:_MOST_DRIVERS_NAMED]]
