"""Free text as a feature, and users' own pipelines."""

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

import logged_bandits as lb
from tests.shops import shop
from tests.tables import ROLES, visits

QUICK = {"effort": "quick", "quiet": True, "refit": False}
FILLERS = [f"word{number}" for number in range(40)]


def notes(rows=1500, seed=0):
    """b adds 1 where the note says "urgent", and takes 1 away elsewhere. Such cases do worse, and get b more often."""
    rng = np.random.default_rng(seed)
    urgent = rng.random(rows) < 0.4
    spelt = np.where(
        urgent, rng.choice(["URGENT:", "(urgent)", "Urgent!"], rows), rng.choice(["nonurgent", "fine", "calm"], rows)
    )
    note = [" ".join([*rng.choice(FILLERS, 4), word, f"Smith{row}"]) for row, word in enumerate(spelt)]
    b = rng.random(rows) < np.where(urgent, 0.7, 0.3)
    y = -3 * urgent + b * (2 * urgent - 1.0) + rng.normal(0, 0.5, rows)
    return pd.DataFrame({"note": note, "x": rng.normal(size=rows), "action": np.where(b, "b", "a"), "y": y}), urgent


@pytest.mark.parametrize("method", ["outcome", "tree"])
def test_named_text_adjusts_and_decides_by_its_words(method, cli, saved, tmp_path, either_way):
    options = ("--features", "note,x", "--method", method, "--no-refit", "--effort", "quick", "--json")
    result = cli("learn", saved(notes()[0]), *ROLES, *options, "--out", tmp_path / "out").json
    assert result["gain"]["low"] < 0.3 < result["gain"]["high"]  # The log gets 30% of cases wrong, at a loss of 1.
    assert result["verdict"] == "better"
    assert method != "tree" or ("note has the word urgent" in result["rules"] and result["sql"] is None)
    policy, (cases, urgent) = lb.load(tmp_path / "out"), notes(100, seed=1)
    assert ((policy.predict(cases) == "b") == urgent).all()
    assert [policy.decide(case).action == "b" for case in cases.to_dict("records")] == urgent.tolist()
    assert "smith" not in repr(policy.encoder).lower() + (tmp_path / "out/report.html").read_text().lower()


def test_text_that_is_not_named_is_left_out_with_the_cure():
    log = lb.read_log(notes()[0], action="action", outcome="y")
    assert log.features == ["x"]
    assert "name it in --features to use its words" in log.warnings[0].message


def test_a_new_item_is_judged_by_the_words_of_its_title():
    world = shop(3000, size=200)
    rng = np.random.default_rng(0)
    titles = [" ".join([*rng.choice(FILLERS, 3), "deluxe" if good else "plain"]) for good in world.items.v0 > 0]
    log = world.log(items=world.items[["item"]].assign(title=titles), features="x0,x1,title")
    policy = lb.learn_policy(log, **QUICK).policy
    new = pd.DataFrame({"item": ["dull", "fine"], "title": ["A plain one", "A Deluxe one"]})
    with pytest.warns(UserWarning, match="never learned from"):
        assert np.mean(policy.predict(world.table[:100], items=new, candidates=False) == "fine") > 0.9


def visits_log(**options):
    return lb.read_log(visits(900), **{"action": "action", "outcome": "y", "features": "x,site", **options})


@pytest.mark.parametrize("options", [{}, {"time": "day", "cluster": "person"}], ids=str)
def test_a_pipeline_that_picks_columns_gets_the_logs_own_values(options):
    seen = []
    spy = FunctionTransformer(lambda frame: seen.append(frame) or frame)

    def pipeline(last):
        return make_pipeline(spy, make_column_transformer((OneHotEncoder(), ["site"]), ("passthrough", ["x"])), last)

    models = {"outcome_model": pipeline(LinearRegression()), "propensity_model": pipeline(LogisticRegression())}
    lb.learn_policy(visits_log(**options), method="outcome", decide_on="x", **models, **QUICK)
    rows, logged = (set(map(tuple, table[["x", "site"]].to_numpy())) for table in (pd.concat(seen), visits(900)))
    assert rows == logged
    assert lb.estimate_effects(visits_log(**options), method="s", **models, **QUICK).average_effects["b"].low


def test_a_pipeline_gets_codes_and_flags_in_their_own_types():
    rng = np.random.default_rng(0)
    site, is_b = rng.choice([10, 20, 30], 600), rng.random(600) < 0.5
    table = pd.DataFrame({"site": site, "smoker": rng.random(600) < 0.5, "action": np.where(is_b, "b", "a")})
    log = lb.read_log(
        table.assign(y=rng.normal(is_b * np.where(site == 20, 2, -1))), action="action", outcome="y", categorical="site"
    )
    listed = OneHotEncoder(categories=[[10, 20, 30]], handle_unknown="ignore")
    steps = make_column_transformer((listed, ["site"]), (StandardScaler(), ["smoker"]))
    policy = lb.learn_policy(
        log, method="outcome", outcome_model=make_pipeline(steps, LinearRegression()), **QUICK
    ).policy
    assert ((policy.predict(table) == "b") == (site == 20)).all()


def test_a_pipeline_that_needs_an_array_is_told_how_to_get_one():
    steps = FunctionTransformer(lambda x: x[:, :2]), LinearRegression()
    with pytest.raises(lb.InputError, match=r"FunctionTransformer\(np.asarray\)"):
        lb.evaluate(visits_log(), {"b": lb.Always("b")}, outcome_model=make_pipeline(*steps), effort="quick")
    model = make_pipeline(FunctionTransformer(np.asarray), *steps)
    assert lb.evaluate(visits_log(), {"b": lb.Always("b")}, outcome_model=model, effort="quick").policies[0].verdict


def test_other_pipelines_get_named_numbers_and_the_answer_of_their_last_step():
    seen = []
    spy = make_pipeline(FunctionTransformer(lambda frame: seen.append(frame) or frame), LinearRegression())
    by_type = make_column_transformer(
        (OneHotEncoder(), make_column_selector(dtype_exclude="number")), remainder="passthrough"
    )
    values = [
        lb.evaluate(visits_log(), {"b": lb.Always("b")}, outcome_model=model, effort="quick").policies[0].value.value
        for model in (LinearRegression(), spy, make_pipeline(by_type, LinearRegression()))
    ]
    assert values == pytest.approx([values[0]] * 3)
    assert set(seen[0].columns) == {"x", "site=north", "site=south", "site=east"}


def test_a_pipeline_that_names_no_feature_is_told_which_there_are():
    model = make_pipeline(make_column_transformer(("passthrough", ["age"])), LinearRegression())
    with pytest.raises(lb.InputError, match="failed on the columns 'site', 'x'"):
        lb.evaluate(visits_log(), {"b": lb.Always("b")}, outcome_model=model, effort="quick")


def test_a_result_with_ones_own_model_saves_its_report(tmp_path):
    result = lb.learn_policy(visits_log(), method="outcome", outcome_model=LinearRegression(), **QUICK)
    with pytest.warns(UserWarning, match=r"without model\.zip.*your own LinearRegression"):
        result.save(tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["report.html", "result.json"]
    assert lb.load_result(tmp_path).gain == result.gain
    with pytest.raises(lb.InputError, match="your own LinearRegression, which ONNX cannot hold"):
        lb.export(result.policy, tmp_path / "policy.onnx")
    lb.learn_policy(visits_log(), method="linear", **QUICK).save(tmp_path)
    with pytest.warns(UserWarning, match="without model"), pytest.raises(lb.InputError, match="of another run"):
        result.save(tmp_path)
