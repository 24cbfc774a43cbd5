"""What a result says, as labelled sentences. They read the content of result.json alone, so saved results print too."""

from logged_bandits.base.stored import Content
from logged_bandits.base.wording import printable
from logged_bandits.report import methods, tables
from logged_bandits.report.adjustments import adjustments, conditions, missing_outcomes
from logged_bandits.report.effect_sentences import effect_headline, effect_statements, populations_differ
from logged_bandits.report.groups import group_statements, in_headline
from logged_bandits.report.kind_words import OutcomeWords, Question, SpaceWords
from logged_bandits.report.learning_sentences import learning_headline, learning_statements
from logged_bandits.report.plan_sentences import plan_headline, plan_statements
from logged_bandits.report.sentences import (
    common_obstacle,
    diagnosis_headline,
    diagnosis_statements,
    evaluation_headline,
    evaluation_statements,
)
from logged_bandits.report.tables import Table
from logged_bandits.report.words import Statement, in_families, listed


def described(result: Content, space_words: type[SpaceWords], outcome_words: type[OutcomeWords]) -> Content:
    """What every function of the report takes: a result's content, with the words of its kinds and its question."""
    view = dict(result)
    question = {**_QUESTIONS, **space_words.questions}[result["command"]]
    view |= {"space_words": space_words(view), "outcome_words": outcome_words(view), "question": question}
    return view


def headline(result: Content) -> Statement:
    question: Question = result["question"]
    if result["command"] == "plan":
        return question.label, question.headline(result)
    if reason := common_obstacle(result):
        doubt = " Do not rely on the figures below." if result["command"] != "diagnose" else ""
        return "Verdict", f"No verdict: {printable(reason)}.{doubt}"
    return question.label, question.headline(result) + in_headline(result) + conditions(result)


def statements(result: Content) -> list[Statement]:
    """What follows the headline, down to the features."""
    features = f"Assumed to be known before the action: {listed(in_families(result['features']))}."
    return [
        *result["question"].statements(result),
        *group_statements(result),
        *result["space_words"].statements(),
        *result["outcome_words"].statements(),
        *missing_outcomes(result),
        *adjustments(result),
        *_size(result),
        ("Features", features if result["features"] else "None."),
    ]


def notes(result: Content) -> list[Statement]:
    """What needs no action, and is not said elsewhere."""
    said = ["baseline_rows_left_out", *["rows_dropped"] * bool(result["adjusts_missing_outcomes"])]
    shown = [one for one in result["warnings"] if one["level"] == "note" and one["code"] not in said]
    return [("Note", text) for text in [*(printable(one["message"]) for one in shown), *_out_of_range(result)]]


def _out_of_range(result: Content) -> list[str]:
    """A doubly robust estimate is not clipped, which would bias it."""
    values = [one["value"] for one in result.get("policies", [result]) if "value" in one]
    values += result["action_values"].values()
    if result["outcome_words"].is_proportion() and any(not 0 <= (one["value"] or 0) <= 1 for one in values):
        return ["An estimate lies outside 0 to 1, as a weighted one can by chance. Rely on its interval."]
    return []


def _size(result: Content) -> list[Statement]:
    """How a streamed log's rows were used."""
    sample = result["sample_rows"]
    rows = f"{result['rows']:,} rows"
    if sample is None:
        return []
    if not sample:
        text = f"All {rows} were streamed. No model had to be fitted, so no feature was examined; `diagnose` does that."
        return [("Size", text)]
    text = f"Of {rows}, a random sample of {sample:,} was held in memory, for the models and the checks of the log."
    if result["command"] == "learn":
        unused = result["rows"] - result["training_rows"] - result["holdout_rows"]
        text += " The held-out rows were streamed."
        if unused:
            text += (
                f" {unused:,} other rows could not test the policy, since they are too early or in a training cluster."
            )
    elif result["command"] not in ("diagnose", "plan"):
        text += " Every row was then streamed, and scored by models that were not fitted on it."
    return [("Size", text)]


def _gains_by_group(result: Content) -> list[Table]:
    return [tables.group_gains(result, one) for one in result.get("policies", [result]) if result["by"] is not None]


def _effect_tables(result: Content) -> list[Table]:
    averages = [tables.action_effects(result)]
    averages += [tables.population_effects(result)] if populations_differ(result) else []
    return averages if result["by"] is None else [*averages, tables.group_effects(result)]


_QUESTIONS = {
    "learn": Question(learning_headline, learning_statements, _gains_by_group, methods.of_learning, "learn.html"),
    "evaluate": Question(
        evaluation_headline,
        evaluation_statements,
        lambda result: [tables.policies(result), *_gains_by_group(result)],
        methods.of_evaluation,
        "evaluate.html",
    ),
    "effects": Question(
        effect_headline, effect_statements, _effect_tables, methods.of_effects, "effects.html", "Finding"
    ),
    "diagnose": Question(
        diagnosis_headline, diagnosis_statements, lambda result: [result["space_words"].overlap_table()]
    ),
    "plan": Question(plan_headline, plan_statements, label="Plan"),
}
