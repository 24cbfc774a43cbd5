"""The snapshot's cases for catalogues, doses and censored outcomes, and for other outcomes, plans and serving."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

import logged_bandits as lb

_ITEMS = 60
_CANDIDATES = 5


def _people(rows: int, rng: np.random.Generator) -> dict[str, Any]:
    return {
        "x": rng.normal(size=rows).round(4),
        "z": rng.normal(size=rows).round(4),
        "site": rng.choice(["north", "south", "east"], rows),
        "person": np.char.add("p", (np.arange(rows) // 5 + rng.integers(3, size=rows)).astype(str)),
        "w": rng.integers(1, 4, rows),
        "price": rng.integers(1, 4, rows),
        "day": np.arange(rows) * 200 // rows,
    }


def items(count: int = _ITEMS) -> pd.DataFrame:
    style = np.random.default_rng(9).normal(size=(count, 2)).round(3)
    return pd.DataFrame({"item": np.char.add("i", np.arange(count).astype(str)), "u": style[:, 0], "v": style[:, 1]})


def impressions(rows: int, seed: int) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    table, shop = pd.DataFrame(_people(rows, rng)), items()
    x, z = table[["x"]].to_numpy(), table[["z"]].to_numpy()
    offered = rng.random((rows, _ITEMS)).argsort(axis=1)[:, :_CANDIDATES]
    ids, u, v = (shop[name].to_numpy()[offered] for name in ("item", "u", "v"))
    chances = 0.7 * softmax(x * u, axis=1) + 0.3 / _CANDIDATES
    shown = np.arange(rows), (rng.random((rows, 1)) > chances.cumsum(axis=1)[:, :-1]).sum(axis=1)
    y = rng.normal((x + z * v + 0.5 * u)[shown]).round(4)
    return table.assign(
        offered=["|".join(row) for row in ids],
        item=ids[shown],
        p=chances[shown],
        y=y,
        gappy=np.where(rng.random(rows) < 0.1 * expit(table.x), np.nan, y),
        clicked=1 * (y > 1),
        rule=ids[np.arange(rows), (z * v).argmax(axis=1)],
        q=1.0 * (shown[1] == 0),
        place=np.arange(rows) % 2 + 1,
    )


def _as_events(table: pd.DataFrame) -> str:
    lines = {one.item: f"{one.item}|item id={one.item} u:{one.u} v:{one.v}" for one in items().itertuples()}
    events = []
    for row in table.itertuples():
        actions = [f"0:{-row.y}:{row.p} " * (name == row.item) + lines[name] for name in row.offered.split("|")]
        events.append("\n".join([f"shared |user x:{row.x} z:{row.z}", *actions]))
    return "\n\n".join(events) + "\n"


def dosings(rows: int, seed: int) -> pd.DataFrame:
    """The same cases on a continuous scale, with a spike at 0, and at a few levels."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(_people(rows, rng))
    mg = (100 * rng.beta(2 + (table.x > 0), 2 + (table.x < 0))).round(3)
    mg = np.where(table.site == "east", 0.6 * mg, mg).round(3)
    y = rng.normal(table.x - 4 * (mg / 100 - 0.4 - 0.2 * np.sign(table.z)) ** 2, 0.5).round(4)
    return table.assign(
        mg=mg,
        spiked=np.where(mg < 25, 0, mg),
        level=20 * (mg // 20),
        even=rng.uniform(0, 100, rows).round(3),
        y=y,
        gappy=np.where(rng.random(rows) < 0.1 * expit(table.x), np.nan, y),
        harm=1 * (rng.random(rows) < mg / 200),
        rule=np.where(table.z > 0, 60, 20),
    )


def follow_ups(rows: int, seed: int) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(_people(rows, rng))
    p = expit(0.7 * table.x)
    treated = rng.random(rows) < p
    relapse, death, loss = rng.exponential(
        [10 * np.exp(0.4 * table.x + treated * np.sign(table.z)), np.full(rows, 40), 20 * np.exp(0.3 * table.x)]
    )
    months = np.minimum.reduce([relapse, death, loss]).round(3) + 0.001
    return table.assign(
        arm=np.where(treated, "new", "usual"),
        p=np.where(treated, p, 1 - p),
        months=months,
        failed=1 * (np.minimum(relapse, death) < loss),
        ending=np.array(["relapse", "death", "censored"])[np.argmin([relapse, death, loss], axis=0)],
        harm=1 * (rng.random(rows) < 0.1 + 0.2 * treated),
        rule=np.where(table.z > 0, "new", "usual"),
        ok_new=1 * (table.x > -1.5),
    )


def write_logs() -> None:
    items().to_csv("items.csv", index=False)
    items(_ITEMS + 10).to_csv("more-items.csv", index=False)
    for name, draw in {"shop": impressions, "dose": dosings, "trial": follow_ups}.items():
        draw(1500, 0).to_csv(f"{name}.csv", index=False)
        draw(200, 1).to_csv(f"{name}-cases.csv", index=False)
    gaps = follow_ups(1500, 2)
    gaps.assign(months=gaps.months.mask(gaps.index % 20 == 0)).to_csv("gaps.csv", index=False)
    for name, rows in {"events": 1000, "events-cases": 100}.items():
        Path(f"{name}.vw").write_text(_as_events(impressions(rows, rows)))


_QUICK = "--features x,z,site --effort quick"
SHOP = f"shop.csv --action item --outcome y {_QUICK} --items items.csv --candidates offered"
DOSE = f"dose.csv --action mg --outcome y {_QUICK} --dose"
TRIAL = f"trial.csv --action arm --outcome months {_QUICK} --event failed --horizon 8"
EVENTS = "events.vw --format vw --effort quick"
_STRUCTURED = "--cluster person --time day --weight w"
_SAMPLED = "--sample-rows 1000"


def _asked(kind: str, logs: dict[str, str], questions: dict[str, str]) -> dict[str, str]:
    return {
        f"{question}-{kind}-{name}": f"{question} {log} {options}"
        for name, log in logs.items()
        for question, options in questions.items()
    }


def _catalogues() -> dict[str, str]:
    recorded = f"{SHOP} --propensity p"
    logs = {
        "estimated": SHOP,
        "recorded": f"{recorded} {_STRUCTURED}",
        "sampled": f"{recorded.replace('--outcome y', '--outcome clicked')} {_SAMPLED}",
        "slots": f"{recorded} --slot place --minimize",
        "gaps": f"{SHOP.replace('--outcome y', '--outcome gappy')} --cluster person {_SAMPLED}",
        "ids": f"shop.csv --action item --outcome y {_QUICK} --items",
    }
    questions = {"learn": "", "evaluate": "--always i3 --policy-column rule --gamma 1.5", "diagnose": ""}
    return _asked("shop", logs, questions) | {
        "learn-shop-compared": f"learn {recorded} --against rule --by site --decide-on z --scores {{out}}/scores.csv",
        "learn-shop-poem": f"learn {recorded} --method poem --no-refit",
        "learn-shop-dacpol": f"learn {recorded} --method dacpol --no-refit",
        "learn-shop-normal": f"learn {recorded.replace('quick', 'normal')} --no-refit",
        "evaluate-shop-model": f"evaluate {recorded} --policy learn-shop-estimated --against i3 --by site "
        "--scores {out}/scores.csv",
        "evaluate-shop-marginal": f"evaluate {recorded} --policy-column rule --estimator marginal --estimator ips",
        "evaluate-shop-black-box": f"evaluate {recorded} --policy-probability q",
        "plan-shop": f"plan {recorded} --policy-column rule",
        "plan-shop-model": f"plan {recorded} --policy learn-shop-estimated",
        "learn-events": f"learn {EVENTS}",
        "learn-events-sampled": f"learn {EVENTS} --sample-rows 700",
        "learn-events-tree": f"learn {EVENTS} --method tree",
        "evaluate-events": f"evaluate {EVENTS} --always 1 --policy learn-events",
        "effects-events": f"effects {EVENTS} --method s",
        "predict-shop-top": "predict learn-shop-recorded shop-cases.csv --top 3 --items more-items.csv --no-candidates",
        "predict-shop-slots": "predict learn-shop-slots shop-cases.csv --top 2",
        "predict-shop-exploring": "predict learn-shop-recorded shop-cases.csv --explore 0.2 --unit person",
        "predict-events-top": "predict learn-events events-cases.vw --format vw --top 2",
    }


def _doses() -> dict[str, str]:
    logs = {
        "plain": DOSE,
        "structured": f"{DOSE} {_STRUCTURED} --minimize",
        "sampled": f"{DOSE.replace('--outcome y', '--outcome gappy')} {_SAMPLED} --dose-range 0,110",
        "spiked": DOSE.replace("mg", "spiked"),
        "levels": DOSE.replace("mg", "level"),
        "recorded": f"{DOSE.replace('mg', 'even')} --propensity 0.01 --dose-range 0,100",
    }
    questions = {"learn": "", "evaluate": "--always 40 --policy-column rule --shift 5", "effects": "", "diagnose": ""}
    more = "--by site --also harm --bandwidth 12 --scores {out}/scores.csv"
    return _asked("dose", logs, questions) | {
        "learn-dose-budget": f"learn {DOSE} --cost price --budget 60 --against 40 {more}",
        "learn-dose-worth": f"learn {DOSE} --cost 1 --outcome-worth 100 --decide-on z --no-refit",
        "evaluate-dose-model": f"evaluate {DOSE} --policy learn-dose-budget --against rule --gamma 1.5 {more}",
        "effects-dose-groups": f"effects {DOSE} {more}",
        "predict-dose-exploring": "predict learn-dose-plain dose-cases.csv --explore 0.2 --unit person",
    }


def _follow_ups() -> dict[str, str]:
    logs = {
        "plain": TRIAL,
        "time": f"{TRIAL} --measure time {_STRUCTURED} --propensity p",
        "competing": f"{TRIAL.replace('failed', 'ending')} --success relapse",
        "sampled": f"{TRIAL.replace('trial.csv', 'gaps.csv')} {_SAMPLED} --minimize",
    }
    questions = {
        "learn": "",
        "evaluate": "--always new --policy-column rule --estimator dr --estimator ips",
        "effects": "--method s --by site",
        "diagnose": "",
    }
    more = "--also harm --scores {out}/scores.csv"
    return _asked("trial", logs, questions) | {
        "learn-trial-limited": f"learn {TRIAL} --at-most harm=0.17 --allowed-prefix ok_ --against usual --by site",
        "learn-trial-tree": f"learn {TRIAL} --method tree {more}",
        "learn-trial-poem": f"learn {TRIAL} --method poem --no-refit",
        "evaluate-trial-model": f"evaluate {TRIAL} --policy learn-trial-plain --against rule {more}",
        "effects-trial-auto": f"effects {TRIAL} {more}",
        "evaluate-trial-unread": f"evaluate trial.csv --action arm --outcome months {_QUICK} --always new",
        "predict-trial-exploring": "predict learn-trial-competing trial-cases.csv --explore 0.2 --unit person",
    }


def _refusals() -> dict[str, str]:
    options = {
        "learn": ("--method tree", "--cautious", "--capacity new=0.2", "--at-most price=2"),
        "plan": ("--policy-column rule",),
    }
    found = {
        f"refused-{kind}-{question}-{number}": f"{question} {log} {option}"
        for kind, log in {"shop": SHOP, "dose": DOSE}.items()
        for question, some in options.items()
        for number, option in enumerate(some)
    }
    del found["refused-shop-plan-0"]
    return found | {
        "refused-shop-effects": f"effects {SHOP}",
        "refused-shop-dose": f"learn {SHOP} --dose",
        "refused-shop-event": f"learn {SHOP} --event clicked --horizon 1",
        "refused-dose-event": f"learn {DOSE} --event harm --horizon 1",
        "refused-dose-reference": f"effects {DOSE} --reference 0",
        "refused-trial-plan": f"plan {TRIAL} --always new",
        "refused-trial-bandwidth": f"learn {TRIAL} --bandwidth 1",
        "refused-trial-shift": f"evaluate {TRIAL} --shift 1",
        "refused-trial-top": "predict learn-trial-plain trial-cases.csv --top 2",
    }


def commands() -> dict[str, str]:
    return _catalogues() | _doses() | _follow_ups() | _refusals()


def calls() -> dict[str, Callable[[], Any]]:
    """Saved models, as a program serves them."""

    def served(model: str, cases: str, **options: Any) -> dict[str, Any]:
        policy, table = lb.load(f"{model}/model.zip"), pd.read_csv(cases).head(20)
        decisions = [policy.decide(row, explore=0.2, unit=row["person"]) for row in table.to_dict("records")]
        return {
            "predicted": policy.predict(table, **options).tolist(),
            "decided": [repr(decision) for decision in decisions],
            "about": [policy.actions, policy.features, policy.columns],
        }

    return {
        "served-shop": lambda: served("learn-shop-recorded", "shop-cases.csv", top=2),
        "served-dose": lambda: served("learn-dose-plain", "dose-cases.csv"),
        "served-trial": lambda: served("learn-trial-tree", "trial-cases.csv"),
    }
