"""The words around a demo."""

import textwrap

from logged_bandits.base.estimate import LEVEL
from logged_bandits.base.stored import Content
from logged_bandits.report.text import summary
from logged_bandits.report.words import WIDTH, columns, paragraph, percent, with_interval
from logged_bandits.workflows.result import in_words

_STORIES = {
    "clinic": (
        "A simulated clinic log of {rows:,} patients. Doctors chose the treatments, sent the sickest to surgery, and "
        "recorded no probabilities. What share would recover if everyone got one treatment?"
    ),
    "dose": (
        "A simulated log of {rows:,} patients on a painkiller. The sickest got the most, so high doses look worse than "
        "they are. What would the mean relief be if everyone got one dose? And how much should each patient get?"
    ),
    "kidney": (
        "Kidney stones: {rows:,} patients, and Simpson's paradox. Open surgery does better on small stones and on "
        "large ones, yet looks worse overall, because it got most of the large ones. What share would recover if "
        "everyone got one treatment?"
    ),
    "trial": (
        "A simulated cancer trial of {rows:,} patients. Many left before they could relapse, above all the frail in "
        "the intensive arm. What share would be free of relapse at 24 months in each arm? And who should get which, "
        "with severe toxicity in at most 18%, and no intensive treatment where that is contraindicated?"
    ),
    "visits": (
        "A simulated log of {rows:,} visits, three for each patient with high blood pressure. Doctors step up the "
        "treatment when the pressure is high, which earlier treatment lowers. How many good days would a patient have "
        "on one treatment throughout? And what should be done at each visit?"
    ),
    "shop": (
        "A simulated shop: {rows:,} impressions, each of one item among 12 candidates from a catalogue of 2,000. Its "
        "recommender pushes best sellers. What should each visitor be shown?"
    ),
}


def demo_summary(result: Content) -> str:
    demo = result["demo"]
    story = textwrap.fill(_STORIES[demo["name"]].format(rows=result["rows"]), WIDTH)
    if demo["name"] == "shop":
        truth = (
            f"Tomorrow, with 400 new items that take {percent(demo['new_item_share'])} of its choices, the saved "
            f"policy has a true value of {demo['true_policy_value']:.3f}. The recommender gets "
            f"{demo['true_practice_value']:.3f}, and the best possible is {demo['true_best_value']:.3f}."
        )
        return "\n\n".join([story, "What `learn` says:", f"{summary(in_words(result))}\n{paragraph('Truth', truth)}"])
    simulated = "true_policy_value" in demo
    heading, decimals = {"dose": ("Dose, mg", 1), "visits": ("Throughout", 1)}.get(demo["name"], ("Treatment", 3))
    rows = [[heading, "Unadjusted mean", f"Adjusted ({LEVEL} CI)", "Truth" if simulated else "By hand, per stone size"]]
    for row in demo["treatments"]:
        naive, true = (f"{row[key]:.{decimals}f}" for key in ("naive", "truth"))
        rows.append([row["label"], naive, with_interval(row["adjusted"], decimals), true])
    parts = [story, columns(rows)]
    if not simulated:
        return "\n\n".join(
            [*parts, "What `evaluate` says of each against current practice:", summary(in_words(result))]
        )
    truth = f"On new simulated patients the saved policy has a true value of {demo['true_policy_value']:.{decimals}f}"
    if demo["name"] == "trial":
        truth += f", with severe toxicity in {demo['true_policy_harm']:.1%}."
    elif demo["name"] == "visits":
        truth += "."
    else:
        truth += f"; the best possible is {demo['true_best_value']:.{decimals}f}."
    return "\n\n".join([*parts, "What `learn` says:", f"{summary(in_words(result))}\n{paragraph('Truth', truth)}"])
