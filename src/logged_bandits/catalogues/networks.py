"""A catalogue's task as arrays for the training loop, and the trained scorer as a rule."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from logged_bandits.base.hashing import some_rows
from logged_bandits.base.softmax import softmax
from logged_bandits.catalogues.offers import NO_ITEM
from logged_bandits.catalogues.pair_scorer import OwnEffects, Towers, scores_at
from logged_bandits.catalogues.pair_sides import MOST_CASE_COMPONENTS, Side
from logged_bandits.catalogues.task import ItemTask, LearnedItems
from logged_bandits.learners.dacpol import ADVERSARY_STRENGTHS, DACPOL, paper_rewards
from logged_bandits.learners.neural import WIDTH, ObjectiveName, check_objective, on_unit_scale
from logged_bandits.learners.neural_runs import Grid, select_run
from logged_bandits.learners.poem import PAPER_MULTIPLES, POEM, STANDARD_ERRORS, natural_strength
from logged_bandits.logs.folds import set_aside
from logged_bandits.methods.method import strength_grid
from logged_bandits.predictors.network import Activation, Layer

if TYPE_CHECKING:
    from logged_bandits.nets.training import Objective

_MOST_ROWS = 2**17 - 1
_COLUMNS = 32  # A longer list is represented by the logged item, the outcome model's favourites and uniform draws.
_FAVOURITES = 16
_OWN_WIDTH = 4
_VALIDATION_SHARE = 0.125
_ROUNDS = {"quick": 10, "normal": 20, "thorough": 60}


@dataclass(frozen=True, eq=False)
class ItemNetworks:
    whole: ItemTask
    objective: ObjectiveName
    centre: bool = True

    def __post_init__(self) -> None:
        check_objective(self.objective)

    @property
    def paper(self) -> bool:
        return self.objective == "paper"

    @cached_property
    def used(self) -> np.ndarray:
        """The positions of the rows used, among the whole task's. The training steps could not get through more."""
        return np.sort(some_rows(len(self.whole.sample), _MOST_ROWS))

    @cached_property
    def task(self) -> ItemTask:
        return self.whole.take(self.used)

    @cached_property
    def validating(self) -> np.ndarray:
        return set_aside(self.task.sample, _VALIDATION_SHARE, seed=self.task.models.seed, purpose="networks")

    @cached_property
    def case_side(self) -> Side:
        x = self.task.sample.x
        if self.task.adjusting_x is None:
            return self.task.space.pairs.case_side
        return Side.of(x, np.arange(len(x)), MOST_CASE_COMPONENTS)

    @property
    def cap(self) -> float:
        """The cap on importance weights. A lower one would clip every confident policy under a uniform logger."""
        return float(max(np.sqrt(len(self.used)), np.median(self.task.items.offers.sizes)))

    @property
    def unit_reward(self) -> np.ndarray:
        return on_unit_scale(self.task.sign * self.task.sample.outcome)

    @cached_property
    def columns(self) -> tuple[np.ndarray, np.ndarray]:
        """(n, j) items, the logged one first, and how many candidates each stands for: 0 if empty or a repeat."""
        task = self.task
        offers = task.items.offers
        logged = task.items.logged[:, None]
        items = np.full((len(logged), min(offers.sizes.max(), _COLUMNS)), NO_ITEM)
        stands_for = np.ones(items.shape)
        long = offers.sizes > _COLUMNS
        lists = offers.padded(np.flatnonzero(~long))
        items[~long, : lists.shape[1]] = lists
        if long.any():
            rule, of_long = self.whole.outcome_rule, offers.take(long)
            favourites = rule.ranked(task.sample.x[long], task.space.vectors(rule), of_long, top=_FAVOURITES).items
            draws = of_long.drawn(_COLUMNS - _FAVOURITES, np.random.default_rng(task.models.seed))
            draws[(draws[:, :, None] == favourites[:, None]).any(axis=2)] = NO_ITEM
            items[long] = np.hstack([favourites, draws])
            stands_for[long, _FAVOURITES:] = offers.sizes[long, None] / draws.shape[1]
        stands_for[(items == NO_ITEM) | (items == logged)] = 0
        items = np.where(stands_for > 0, items, logged)
        return np.hstack([logged, items]), np.hstack([np.ones_like(logged), stands_for])

    def start(self, settings: int, width: int = 0) -> dict[str, Any]:
        """Phi is linear in the case's basis, beside a network of this `width`, if it has one."""
        from logged_bandits.nets.blocks import dense_layers

        rng = np.random.default_rng(self.task.models.seed)
        shape = 1, settings
        inputs = len(self.case_side.bands)
        of_items = len(self.task.space.pairs.item_side.bands)
        linear = np.zeros((inputs, of_items + _OWN_WIDTH))
        linear[0, of_items] = 1  # So that an item's first own number is its bias.
        linear[:, of_items + 1 :] = rng.normal(0, 0.3 / np.sqrt(inputs), (inputs, _OWN_WIDTH - 1))
        items, _ = self.columns
        own = np.zeros((*shape, len(np.unique(items)), _OWN_WIDTH))
        start: dict[str, Any] = {"linear": np.tile(linear, (*shape, 1, 1)), "own": own}
        if width:
            start["representation"] = dense_layers(rng, shape, (inputs, width))
            start["policy"] = dense_layers(rng, shape, (width, linear.shape[1]), 0.1)
            start["domain"] = dense_layers(rng, shape, (width, width // 2, of_items), 0.1)
        return start

    def learn(
        self, objective: "Objective", method: str, start: dict[str, Any], strengths: np.ndarray, more: dict[str, Any]
    ) -> LearnedItems:
        from logged_bandits.nets.policy_losses import IMITATION_SHARE
        from logged_bandits.nets.training import Schedule, train

        task = self.task
        item_side = task.space.pairs.item_side
        listed, _ = self.columns
        items, places = np.unique(listed, return_inverse=True)
        rows, unit = self._rows()
        rows["items"] = places.reshape(listed.shape)
        settings = {"rate": 0.01, "decay": 1e-4, "own_decay": 0.03, "anchor": float(not self.paper), **more}
        schedule = Schedule(
            256, _ROUNDS[task.models.effort], 50, patience=6, warm_up=IMITATION_SHARE * (not self.paper)
        )
        runs = train(
            objective,
            start,
            rows,
            self.validating[None],
            settings | {"strength": strengths},
            schedule,
            task.models.seed,
            shared={"item_x": item_side.expand(task.space.pairs.item_x[items])},
        )
        grid = Grid(method, "lambda", strengths)
        best, record, notices = select_run(runs, grid, objective=self.objective, unit=unit)
        params = runs.chosen(best)
        activations: tuple[Activation, ...] = ("elu", "none")
        layers = zip([*params.get("representation", ()), *params.get("policy", ())], activations, strict=False)
        towers = Towers(
            cases=self.case_side.basis,
            items=item_side.basis,
            own=OwnEffects.fitted(items, params["own"][0], rows["items"][:, 0]),
            linear=params["linear"][0],
            layers=tuple(Layer(weights, bias, activation) for (weights, bias), activation in layers),
        )
        return LearnedItems(task.rule(towers), record, notices)

    def _rows(self) -> tuple[dict[str, np.ndarray], float]:
        """The training arrays, and the scale by which their scores were divided."""
        from logged_bandits.nets.blocks import BARRED

        task = self.task
        items, stands_for = self.columns
        fit = self.whole.pair_outcome
        uniform = stands_for / stands_for.sum(axis=1, keepdims=True)
        barred = np.where(stands_for > 0, np.log(stands_for.clip(min=1)), BARRED)
        expected = task.sign * fit.model.expected(
            scores_at(fit.model, task.adjusting.x, task.space.pairs.item_x, items)
        )
        level = np.sum(uniform * expected, axis=1, keepdims=True)
        advantage = expected - level
        residual = task.sign * (task.sample.outcome - fit.left_out[self.used])
        scores = advantage.copy()
        scores[:, 0] += residual / task.propensity.clip(min=1 / self.cap)
        unit = float(np.sqrt(np.mean(scores**2))) or 1.0
        # The best of many candidates has to outweigh them all.
        temperature = advantage.max(axis=1).mean() / (2 * np.log(stands_for.sum(axis=1).mean() + 1)) or 1.0
        rows = {
            "x": self.case_side.expand(task.sample.x),
            "action": np.zeros(len(items), int),
            "weight": task.sample.weight,
            "log_propensity": np.log(task.propensity),
            "barred": barred,
            "uniform": uniform,
            "teacher": softmax(advantage / temperature + barred),
            "scores": scores / unit,
            "test_scores": scores / unit,
            "expected": -advantage / unit,
            "loss": -(advantage[:, 0] + residual) / unit,
        }
        if self.paper:
            reward = self.unit_reward
            plain = np.zeros_like(scores)
            plain[:, 0] = paper_rewards(reward, centre=self.centre)
            rows |= {"scores": plain / uniform[:, :1], "expected": np.zeros_like(scores), "loss": -reward}
        return rows, unit


def learn_poem(learner: POEM, task: ItemTask) -> LearnedItems:
    from logged_bandits.catalogues import losses

    networks = ItemNetworks(task, learner.objective)
    rows = int(np.sum(~networks.validating))
    usual = np.array(STANDARD_ERRORS[task.models.effort])
    if networks.paper:
        usual = natural_strength(-networks.unit_reward) * np.array(PAPER_MULTIPLES[-3:])
    strengths = strength_grid(learner.strength, usual.tolist())
    settings = {"log_cap": np.log(networks.cap), "rows": rows}
    learned = networks.learn(losses.POEM, learner.name, networks.start(len(strengths)), strengths, settings)
    return learned._replace(settings=learned.settings | {"weight_cap": networks.cap})


def learn_dacpol(learner: DACPOL, task: ItemTask) -> LearnedItems:
    from logged_bandits.catalogues import losses

    networks = ItemNetworks(task, learner.objective, centre=learner.centre)
    strengths = strength_grid(learner.strength, ADVERSARY_STRENGTHS[task.models.effort])
    start = networks.start(len(strengths), width=WIDTH)
    learned = networks.learn(losses.DACPOL, learner.name, start, strengths, {})
    switched_off = learned.settings["lambda"] == 0 and len(strengths) > 1
    return learned._replace(settings=learned.settings | {"adversary_switched_off": switched_off})
