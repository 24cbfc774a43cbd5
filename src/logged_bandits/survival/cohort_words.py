"""What a result says of late entry, of spells, and of a treatment that could come late."""

from logged_bandits.base.stored import Content
from logged_bandits.base.wording import printable
from logged_bandits.report.kind_words import Cite
from logged_bandits.report.words import Statement

_NO_COHORT = {"late_entries": 0, "spells": None, "starts": None}


def _cohort(result: Content) -> Content:
    return result["follow_up"].get("cohort") or _NO_COHORT


def _strategies(result: Content) -> str:
    cohort = _cohort(result)
    other = next(label for label in result["actions"] if label != cohort["treated"])
    return (
        f"{printable(cohort['treated'])} means starting treatment by {printable(cohort['treated_at'])} = "
        f"{cohort['grace']:,.10g}, at the times that similar cases did; {printable(other)} means not starting by "
        "then, with current practice afterwards"
    )


def statements(result: Content) -> list[Statement]:
    cohort, found = _cohort(result), []
    if starts := cohort["starts"]:
        text = (
            f"{_strategies(result)}. {starts['in_time']:,} cases started in time, and {starts['later']:,} later. The "
            f"{starts['undecided']:,} whose follow-up ended while they were still waiting count under both "
            "strategies, and are divided between the two in the counts by action."
        )
        if tied := starts["tied"]:
            text += (
                f" Another {tied:,} started at the same recorded time as their event, so they also count under both."
            )
        found.append(("Strategies", text))
    if cohort["spells"]:
        found.append(
            (
                "Spells",
                f"{cohort['spells']:,} start and stop rows were joined into cases. Each case has the features of its "
                "first row.",
            )
        )
    if late := cohort["late_entries"]:
        text = (
            f"{late:,} cases entered late, by {printable(cohort['entry'])}, and are at risk only from then. The "
            "figures are for the whole population at time 0, including those who had the event before they could "
            "enter."
        )
        found.append(("Entry", text))
    return found


def assumptions(result: Content) -> list[str]:
    cohort = _cohort(result)
    entry = (
        "Late entry is independent: given the features and the action, the time of entry is unrelated to the time of "
        "the event."
    )
    start = (
        "No time-varying confounding: nothing after time 0, such as getting worse, influenced both the start of "
        "treatment and the outcome."
    )
    return [entry] * bool(cohort["late_entries"]) + [start] * bool(cohort["starts"])


def flow(result: Content) -> list[tuple[str, int]]:
    cohort = _cohort(result)
    steps = [("Spells that were joined into those cases", cohort["spells"]), ("Entered late", cohort["late_entries"])]
    if starts := cohort["starts"]:
        steps.append(("Started within the grace period", starts["in_time"]))
        steps.append(("Started after it", starts["later"]))
        steps.append(("Left within it untreated, and shared between the strategies", starts["undecided"]))
    return [(step, rows) for step, rows in steps if rows]


def methods(result: Content, cite: Cite) -> list[str]:
    cohort, sentences = _cohort(result), []
    if cohort["spells"]:
        sentences.append(f"The records were made from {cohort['spells']:,} intervals, with baseline covariates.")
    if late := cohort["late_entries"]:
        sentences.append(
            f"The {late:,} records with delayed entry joined the risk sets at entry{cite('late entry')}, which was "
            "assumed independent given the covariates and the treatment, and were weighted by the inverse "
            "probability of surviving to it."
        )
    if starts := cohort["starts"]:
        sentences.append(
            f"We emulated a target trial with a grace period{cite('target trial')}: {_strategies(result)}. The "
            f"{starts['undecided']:,} records that ended untreated within it contributed to both strategies, in "
            "proportion to their modelled probability of starting, whose estimation the intervals allow for."
        )
    return sentences
