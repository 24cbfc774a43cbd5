"""What `predict` says of its work."""

import shlex

from logged_bandits.base.stored import Content
from logged_bandits.base.wording import printable
from logged_bandits.catalogues.words import shortlisting
from logged_bandits.doses.curve_words import mean_amount
from logged_bandits.report.words import fine_percent, percent, shares


def predict_summary(done: Content) -> str:
    written = f"Wrote {done['rows']:,} decisions to {printable(done['out'])}"
    given = shares(
        done["action_shares"] | {"current practice": done["deferred_share"]}, count=done["recommended_items"]
    )
    text = f"{written}: {given}." if given else f"{written}."
    if done["mean_dose"] is not None:
        text += f" The mean amount is {mean_amount(done['mean_dose'])}."
    if done["prices_raised"]:
        text += " The policy's prices were raised, so that its limits hold on these cases."
    if done["unit"] is not None:
        command = shlex.join(map(printable, ["logged-bandits", "learn", done["out"], *done["log_options"]]))
        text += (
            f"\nAct on chosen_action, which explores for {fine_percent(done['explored_share'])} of cases. "
            "With the outcomes added, the file is the next log:"
            f"\n  {command}"
        )
    if done["new_item_share"] is not None:
        share = percent(done["new_item_share"])
        text += f"\nNew items, which the policy never learned from, come first for {share} of cases."
    return text + (f"\n{shortlisting(done['shortlist'])}" if done["shortlist"] else "")
