"""What a result says of a time to an event."""

from logged_bandits.base.formats import Content
from logged_bandits.base.wording import printable
from logged_bandits.report.tables import Cell, Table
from logged_bandits.report.words import Statement, horizon, listed, percent, with_interval

_MOST_NAMED = 6


def follow_up_statements(result: Content) -> list[Statement]:
    if not (facts := result.get("follow_up")):
        return []
    events, competing = (sum(facts[key].values()) for key in ("events", "competing_events"))

    def labelled(key: str) -> str:
        return f" ({printable(facts['event'])} = {listed(facts[key], 20)})" if facts.get(key) else ""

    text = f"By {horizon(result)}, {events:,} of {result['rows']:,} cases had the event{labelled('event_labels')}"
    if facts["competing_labels"]:
        text += f", and {competing:,} a competing one{labelled('competing_labels')}, which counts as free of it"
    censored = result["censored"]
    if not any(censored.values()):
        return [("Follow-up", f"{text}. None was censored{labelled('censored_labels')} before then.")]
    labels = sorted(censored, key=lambda label: -censored[label])[:_MOST_NAMED]
    rows = result["logged_rows"]
    losses = ", ".join(
        f"{censored[label]:,} ({percent(censored[label] / rows[label])}) of {printable(label)}"
        for label in labels
        if rows[label]
    )
    rest = ", and some of the other actions" * (len(censored) > _MOST_NAMED)
    return [
        ("Follow-up", f"{text}. Censored{labelled('censored_labels')} before then, and adjusted for: {losses}{rest}.")
    ]


def counts_table(result: Content) -> Table:
    facts = result["follow_up"]
    columns = {"Rows": result["logged_rows"], "Events": facts["events"], "Censored": result["censored"]}
    if facts["competing_labels"]:
        columns["Competing events"] = facts["competing_events"]
    rows = [[label, *(f"{one[label]:,}" for one in columns.values())] for label in result["actions"]]
    return [["Action", *columns], *rows]


def curve_table(result: Content) -> Table:
    facts = result["follow_up"]
    rows: list[list[str | Cell]] = [[result["outcome"]]]
    rows += [[f"{time:.10g}"] for time in facts["times"]]
    for label, curve in facts["curves"].items():
        rows[0] += [label, f"{label}, at risk"]
        for row, free, at_risk in zip(rows[1:], curve["free"], curve["at_risk"], strict=True):
            row += [Cell(with_interval(free, 3), free), str(at_risk)]
    return rows


def ticks(times: list[float]) -> range:
    """The positions among a curve's times at which the numbers at risk are shown: its fifths, or else its quarters."""
    parts = min((5, 4), key=lambda count: len(f"{times[-1] / count:.10g}"))
    return range(0, len(times), (len(times) - 1) // parts)
