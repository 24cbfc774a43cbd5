"""`predict --explain`, against Shapley values by their definition."""

import itertools
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import logged_bandits as lb
from logged_bandits.policies.shapley import shapley_values
from logged_bandits.tables.table import Table
from tests.shops import shop

pytestmark = [pytest.mark.usefixtures("shared_fits"), pytest.mark.filterwarnings("ignore::UserWarning")]

QUICK = {"effort": "quick", "quiet": True, "refit": False}
FORMATS = Path(__file__).parent / "formats"


def clients(rows=1500, seed=0, noise=1):
    """b helps by x, and more in the north; c helps by z. Nothing else matters."""
    rng = np.random.default_rng(seed)
    x, z, site = rng.normal(size=rows), rng.normal(size=rows), rng.choice(["north", "south", "east"], rows)
    table = pd.DataFrame(rng.normal(size=(rows, noise))).add_prefix("noise").assign(x=x, z=z, site=site)
    action = rng.integers(3, size=rows)
    y = np.c_[0 * x, 2 * x * (1 + (site == "north")), z][np.arange(rows), action] + rng.normal(0, 0.5, rows)
    return table.assign(action=np.array(list("abc"))[action], y=y, price=rng.uniform(0, 2, rows))


def learned(table, **options):
    log = lb.read_log(
        table, action="action", outcome="y", propensity=1 / 3, ignore="price", minimize=options.pop("minimize", False)
    )
    return lb.learn_policy(log, **{"method": "outcome", **QUICK, **options})


def contributions(frame):
    reasons, values = frame.filter(regex=r"^reason_\d"), frame.filter(regex=r"^contribution_\d")
    assert (np.diff(values.abs().fillna(0), axis=1) <= 0).all()
    rows = [dict(zip(*pair, strict=True)) for pair in zip(reasons.to_numpy(), values.to_numpy(), strict=True)]
    return pd.DataFrame(rows).dropna(axis=1, how="all")


def by_definition(function, case, references, owners):
    names, values = list(dict.fromkeys(owners)), dict.fromkeys(owners, 0.0)
    orders = list(itertools.permutations(names))
    for order in orders:
        worth = [
            function(np.where(np.isin(owners, order[:size]), case, references)).mean() for size in range(len(names) + 1)
        ]
        for name, step in zip(order, np.diff(worth), strict=True):
            values[name] += step / len(orders)
    return values


@pytest.mark.parametrize("options", [{}, {"minimize": True}, {"method": "tree"}], ids=str)
def test_contributions_are_the_exact_shapley_values_of_the_margin(options):
    policy, cases = learned(clients(), **options).policy, clients(6, seed=1)
    found, x = policy.predict(cases, explain=5), policy.encoder.transform(Table.of(cases))[0]
    assert (found.recommended_action == policy.predict(cases)).all()
    assert found.reason_5.isna().all()
    for row, values in contributions(found).iterrows():
        best, second = (policy.actions.index(found[name][row]) for name in ("recommended_action", "runner_up"))
        assert [best, second] == np.argsort(-policy.rule.sign * policy.rule.scorer.predict(x)[row])[:2].tolist()

        def margin(rows, pair=(best, second)):
            return policy.rule.sign * np.subtract(*policy.rule.scorer.predict(rows)[:, pair].T)

        assert found.margin[row] == pytest.approx(margin(x)[row])
        exact = by_definition(margin, x[row], policy.references.x, policy.encoder.owners)
        assert values.to_dict() == pytest.approx(exact, abs=1e-9)


def test_with_many_features_pairs_are_exact_and_the_sum_always_is():
    rng = np.random.default_rng(0)
    x, references, pairs = rng.normal(size=(5, 12)), rng.normal(size=(16, 12)), rng.normal(size=(12, 12))
    found = shapley_values(lambda rows, _: np.sum(rows @ pairs * rows, axis=1), x, references, np.arange(12))
    exact = np.mean([(x - one) * ((x + one) @ (pairs + pairs.T)) / 2 for one in references], axis=0)
    np.testing.assert_allclose(found, exact)
    found = shapley_values(lambda rows, _: rows.max(axis=1), x, references, np.arange(12))
    np.testing.assert_allclose(found.sum(axis=1), x.max(axis=1) - references.max(axis=1).mean())


def test_reasons_name_what_matters_and_a_cases_own_cost_is_one(cli, saved, tmp_path):
    result, cases = learned(clients(noise=8), cost={"b": "price"}, outcome_worth=1), clients(200, seed=1, noise=8)
    result.save(tmp_path)
    run = cli("predict", tmp_path, saved(cases.assign(margin=7)), "--explain", 12, "--out", tmp_path / "out.csv")
    assert "not causes" in run.out
    out = pd.read_csv(tmp_path / "out.csv")
    assert (out.margin == 7).all()
    values, margin = contributions(out), out.margin_over_runner_up
    assert (margin > 0).all()
    assert set(values.abs().mean().nlargest(3).index) == {"x", "z", "price"}
    rest = (margin - values.sum(axis=1)).groupby([out.recommended_action, out.runner_up])
    assert (rest.max() - rest.min()).max() < 1e-9
    assert rest.mean()["a", "b"] == pytest.approx(1, abs=0.3)  # On average, b adds nothing and costs 1.
    alone = result.policy.predict(cases[3:4], explain=12)
    assert alone.contribution_1[3] == pytest.approx(out.contribution_1[3])
    assert list(result.drivers)[:2] == ["x", "z"]
    assert "What drives the policy" in (tmp_path / "report.html").read_text()
    again = lb.read_log(out, action="action", outcome="y")
    assert not [name for name in again.features if name.startswith(("reason", "contribution", "runner", "margin"))]


def test_a_case_without_a_choice_has_no_reasons():
    cases = clients(20, seed=1).assign(ok_a=np.arange(20) % 2)
    found = learned(clients()).policy.predict(cases, explain=1, bar="b", allowed_prefix="ok_")
    assert (cases.ok_a.eq(0) == found[["runner_up", "margin", "reason_1", "contribution_1"]].isna().T).all(axis=None)


def test_an_item_is_explained_against_the_next_in_its_list():
    world = shop(1500, size=30)
    policy, cases = lb.learn_policy(world.log(), **QUICK).policy, world.table[:50]
    found = policy.predict(cases, explain=2)
    assert (found[["recommended_action", "runner_up"]].to_numpy() == policy.predict(cases, top=2)).all()
    assert (found.margin >= 0).all()
    assert np.mean(found.reason_1 == "x1") > 0.7  # x0 adds the same to every item.


@pytest.mark.parametrize("model", sorted(FORMATS.glob("*/*.zip")), ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_any_saved_model_is_explained_or_refused_by_name(model, cli, tmp_path):
    header, *rows = (model.parent / "cases.csv").read_text().splitlines(keepends=True)
    (tmp_path / "cases.csv").write_text("".join([header, *rows * (1 if "sequences" in str(model) else 3)]))
    run = cli("predict", model, tmp_path / "cases.csv", "--explain", 1, "--out", tmp_path / "out.csv")
    if model.parent.name in ("1-events", "1-sequences"):
        assert "--explain is refused" in run.refusal
        return
    assert run.status == 0, run.err
    assert ("this table's own first rows" in run.err) == (lb.load(model).references is None)
    assert pd.read_csv(tmp_path / "out.csv").margin.min() > -1e-5
