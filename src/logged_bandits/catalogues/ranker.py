"""A learned policy over a catalogue, and applying it to that catalogue or a later one."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np
import pyarrow as pa

from logged_bandits.base.errors import InputError
from logged_bandits.base.hashing import some_rows
from logged_bandits.base.stored import ensure, stored
from logged_bandits.base.wording import quoted
from logged_bandits.catalogues.catalogue import Catalogue, about_items, distinct_ids, read_items
from logged_bandits.catalogues.exploring import explored_lists
from logged_bandits.catalogues.item_rule import ItemRecommender, ItemRule, short_list_notices, typed_labels
from logged_bandits.catalogues.offers import NO_ITEM, Offers
from logged_bandits.catalogues.pair_scorer import PairModel, Vectors, scores_of
from logged_bandits.logs.case_reader import Case, one_row, value_of, warn
from logged_bandits.logs.log import Log
from logged_bandits.logs.role_columns import refuse_rows
from logged_bandits.policies.chooser import CASES_FOR_GAPS, PAIRS_FOR_GAPS
from logged_bandits.policies.exploration import Decision, Rewards, drawn
from logged_bandits.policies.policy import Policy
from logged_bandits.policies.reasons import Contest
from logged_bandits.policies.recommender import ActionChances, Recommendations, Serving, leading_shares
from logged_bandits.policies.single_case import CaseEncoder
from logged_bandits.policies.unlike_cases import UnlikeCases
from logged_bandits.tables.labels import MISSING_LABELS, key_of
from logged_bandits.tables.served_columns import CHOSEN_PROBABILITY, chosen_probability_in
from logged_bandits.tables.table import Table

if TYPE_CHECKING:
    from logged_bandits.catalogues.space import CatalogueSpace

_MOST_PROBABILITIES = 100_000_000
_FEWEST_CASES = 50  # To measure the gaps between rewards on, however many candidates each case has.
_NOTHING = "(no candidate left)"


@stored("item policy")
@dataclass(frozen=True, eq=False)
class CatalogueRule:
    """Its policy's actions are the IDs of the catalogue that it was learned with."""

    rule: ItemRule
    catalogue: Catalogue
    logged: np.ndarray  # (m,) bool: the items of the rows that it was learned from.
    candidates: str | None
    slot: str | None

    def recommender(self, policy: Policy, serving: Serving, id_column: str | None = None) -> "Ranker":
        if serving.barring:
            raise InputError(
                f"{serving.barring.flag} does not combine with a catalogue. Leave the item out of --items, or out of "
                "the case's --candidates."
            )
        ranker = Ranker(
            policy=policy,
            exploring=serving.exploring,
            rule=self.rule,
            top=serving.top,
            stored=self,
            catalogue=self.catalogue,
            candidates=self.candidates if serving.candidates is None else serving.candidates or None,
        )
        if serving.items is None:
            return ranker
        encoder = self.catalogue.encoder
        with about_items():
            table = read_items(serving.items, serving.encoding, lambda _: len(encoder.columns))
            id_column = table.require(id_column or self.catalogue.column, "the items' IDs")
            catalogue, unread = Catalogue.of_table(table, id_column, encoder)
        notices = (*table.notices, *unread, *UnlikeCases.of(catalogue.x, encoder).notices(encoder))
        return replace(ranker, catalogue=catalogue, notices=tuple(one.about("In --items") for one in notices))


@dataclass(frozen=True, eq=False, kw_only=True)
class Ranker(ItemRecommender):
    """A policy with the catalogue that it is to choose from, which may be a later one."""

    stored: CatalogueRule
    catalogue: Catalogue
    candidates: str | None

    @property
    def added_width(self) -> int:
        """The candidates are scored in blocks of their own."""
        return (self.top or 1) * (3 if self.exploring else 1)

    @property
    def columns(self) -> list[str]:
        return [self.candidates] if self.candidates else []

    @cached_property
    def known(self) -> np.ndarray:
        """Each item's position in the policy's own catalogue, or NO_ITEM."""
        own = self.stored.catalogue
        return np.arange(len(own)) if self.catalogue is own else own.places_of(self.catalogue.ids)

    @cached_property
    def vectors(self) -> Vectors:
        return self.rule.scorer.of_items(self.catalogue.x, self.known)

    def offers_in(self, table: Table) -> tuple[Self, Offers]:
        """Each row's candidates, with the ranker whose catalogue they refer to."""
        column = self.candidates and table.find(self.candidates)
        if self.candidates is not None and not column:
            raise InputError(
                f"The table lacks {self.candidates!r}, the items on offer to each case. Add it, name another column "
                f"with --candidates, or rank every item with --no-candidates. The table has {quoted(table.names, 20)}."
            )
        catalogue = self.catalogue
        if column and not catalogue.declared:  # If no table listed the items, any ID among the candidates is one.
            ids = distinct_ids(catalogue.lists(table, column).entries)[0]
            catalogue = catalogue.with_ids(sorted(set(ids) - MISSING_LABELS))
        ranker = self if catalogue is self.catalogue else replace(self, catalogue=catalogue)
        return ranker, catalogue.offers(table, column)

    def _with_slot(self, table: Table) -> Table:
        """A whole list is filled from the first slot, whatever the table says."""
        name = self.stored.slot
        if name is None:
            return table
        slots = next(feature.levels for feature in self.policy.encoder.features if feature.name == name)
        column = table.find(name)
        if column is not None and self.top is None:
            unknown = table.labels(column).recode(slots, unknown=-1, missing=-1) < 0
            refuse_rows(
                table, column, unknown, f"is none of the log's slots, {quoted(slots)}. Correct it, or give --top."
            )
            return table
        cells = table.cells if column is None else table.cells.drop_columns([column])
        return replace(table, cells=cells.append_column(name, pa.repeat(slots[0], len(table))))

    def recommend(self, table: Table, *, intervals: bool = True, first_row: int = 0) -> Recommendations:
        if (exploring := self.exploring) is None:
            return self._recommend(table, 0.0, None)
        draws = self.policy.explorer.draws(table, exploring.unit, exploring.seed)
        return self._recommend(table, exploring.share, draws)

    def decision(self, case: Case, share: float, draw: float) -> Decision:
        encoder, labels, places = self._for_single_cases
        slot = self.stored.slot
        listed = _listed_places(value_of(case, self.candidates), places) if self.candidates else None
        if (self.candidates and listed is None) or (slot and key_of(slot) not in map(key_of, case)):
            return self._decision_by_table(case, share, draw)
        x = encoder.features(case)
        if slot and not x[0, self.rule.slots[0]]:
            return self._decision_by_table(case, share, draw)
        rewards = self.rule.rewards(x, self.vectors, listed)
        (place,), probability = rewards.best, 1.0
        if share:
            chances = self.policy.explorer.probabilities(rewards, share)
            (place,) = drawn(chances, np.array([draw]))
            probability = float(chances[0, place])
        return Decision(labels[place if listed is None else listed[0, place]], probability)

    def probabilities(self, found: Recommendations) -> np.ndarray:
        if len(found.ranked) * len(self.catalogue) > _MOST_PROBABILITIES:
            raise InputError(f"That would be over {_MOST_PROBABILITIES:,} probabilities, all 0 or 1. Use predict.")
        chosen = self.catalogue.places(pa.chunked_array([found.named(found.ranked[:, 0])]))
        return 1.0 * (chosen[:, None] == np.arange(len(self.catalogue)))

    def summary(self, shares: dict[Any, float], counts: Mapping[str, int], rows: int) -> dict[str, Any]:
        own_items = self.policy.actions if self.catalogue is self.stored.catalogue else ()
        found = {"action_shares": leading_shares(own_items, shares), "recommended_items": len(shares)}
        return super().summary(shares, counts, rows) | found

    def log_options(self, items: str | None) -> list[str]:
        options = ["--items", items or "ITEMS"] if self.catalogue.declared else ["--items"]
        options += ["--candidates", self.candidates] if self.candidates else []
        return options + (["--slot", self.stored.slot or "slot"] if self.stored.slot or (self.top or 1) > 1 else [])

    @property
    def why_not_explain(self) -> None:
        return None

    def contest(self, table: Table, found: Recommendations) -> Contest:
        """The runner-up is the item that would take the row's slot if the recommended one were not on offer."""
        ranker, offers = self.offers_in(table)
        rule, vectors, x = self.rule, ranker.vectors, found.x
        best = found.ranked[:, 0]
        slot = rule.slot_of(x)
        second = np.full(len(x), NO_ITEM)
        for position in np.unique(slot):
            rows = slot == position
            # Positions beyond a rule's last slot are scored as that slot is.
            shorter = replace(rule, slots=rule.slots[: position + 1])
            second[rows] = shorter.ranked(x[rows], vectors, offers.take(rows), top=position + 2).items[:, -1]
        pairs = np.column_stack([best, second]).clip(min=0)

        def lead(mixed: np.ndarray, cases: np.ndarray) -> np.ndarray:
            scores = scores_of(rule.scorer, rule.scorer.of_cases(rule.inputs(mixed)), vectors, pairs[cases])
            outcomes = rule.scorer.expected(scores) if isinstance(rule.scorer, PairModel) else scores
            return rule.sign * (outcomes[:, 0] - outcomes[:, 1]).astype(float)

        margin = lead(x, np.arange(len(x))) if len(x) else np.zeros(0)
        return Contest(second, margin, lead, ~np.isin(np.arange(x.shape[1]), rule.slots))

    def on_log(self, log: Log) -> Self:
        """A ranker of the log's own items and candidates. A policy that knows no slots fills them by rank."""
        if log.space.compares_labels:
            return super().on_log(log)
        space = cast("CatalogueSpace", log.space)
        knows_slots = self.stored.slot is not None and log.table.find(self.stored.slot) is not None
        top = len(space.context_levels(log.census)) if space.slot and not knows_slots else None
        serving = Serving(items=space.table, top=top, candidates=space.candidates)
        return cast(Self, self.stored.recommender(self.policy, serving, space.catalogue.column))

    def own_choices(self, found: Recommendations, log: Log) -> pa.Array:
        """In each row's own slot."""
        places = found.ranked[:, 0]
        if log.space.context and found.ranked.shape[1] > 1:
            slot = log.table.labels(log.space.context).recode(
                log.space.context_levels(log.census), unknown=0, missing=0
            )
            places = found.ranked[np.arange(log.cases), slot]
        return found.named(places).fill_null(_NOTHING)

    def rewards_in(self, log: Log) -> Iterator[tuple[Rewards, np.ndarray]]:
        offers = log.own_actions.offers
        rows = some_rows(log.cases, min(CASES_FOR_GAPS, max(int(PAIRS_FOR_GAPS / offers.sizes.mean()), _FEWEST_CASES)))
        for block, rewards in self.rule.first_slot_rewards(log.deciding.x[rows], self.vectors, offers.take(rows)):
            yield rewards, log.sample.weight[rows[block.rows]]

    def places_of_logged(self, log: Log) -> np.ndarray:
        return self.stored.catalogue.places_in(log.table, log.roles.action)

    def exploring_chances(self, table: Table, share: float) -> tuple[Sequence[str], Iterable[ActionChances]]:
        ranker, offers = self.offers_in(table)
        x = self.policy.encoder.transform(self._with_slot(table))[0]
        return ranker.catalogue.ids, ranker._chances(x, offers, share)

    def can_be_relearned_on(self, log: Log) -> bool:
        return not log.space.compares_labels

    def check(self) -> None:
        policy, stored = self.policy, self.stored
        ensure(policy.actions == self.catalogue.ids and stored.logged.shape == (len(self.catalogue),), "the items")
        ensure(stored.logged.dtype == bool and (stored.slot is None or stored.slot in policy.features), "the policy")
        self.check_rule(self.catalogue.x[:2])

    def _recommend(self, table: Table, share: float, draws: np.ndarray | None) -> Recommendations:
        """With `draws`, it also chooses an item for each case."""
        ranker, offers = self.offers_in(table)
        rule, vectors = self.rule, ranker.vectors
        x, notices = self.policy.encoder.transform(self._with_slot(table))
        ranking = rule.chosen(x, vectors, offers) if self.top is None else rule.ranked(x, vectors, offers, top=self.top)
        first = ranking.items[:, 0]
        known = ranker.known[first]
        is_new = (first != NO_ITEM) & ((known == NO_ITEM) | ~self.stored.logged[known])
        details, chosen = {}, None
        if isinstance(rule.scorer, PairModel):
            details["expected_outcome"] = pa.array(rule.scorer.expected(ranking.scores[:, 0]), from_pandas=True)
        if draws is not None:
            chosen, chances = ranking.items.copy(), np.ones(len(table))
            if share:
                slots = rule.slot_of(x)[:, None] if self.top is None else np.tile(np.arange(self.top), (len(x), 1))
                chosen, chances = explored_lists(rule, x, vectors, offers, slots, self.policy.explorer, share, draws)
            for slot, items in enumerate(chosen.T):
                details[chosen_probability_in(slot)] = pa.array(chances, mask=items == NO_ITEM)
        return Recommendations(
            labels=ranker.catalogue.id_array,
            ranked=ranking.items,
            details=details,
            notices=notices + short_list_notices(ranking),
            x=x,
            chosen=chosen,
            counts={"new": int(is_new.sum()), "shortlisted": len(table) * rule.shortlists(offers)},
        )

    def _chances(self, x: np.ndarray, offers: Offers, share: float) -> Iterator[ActionChances]:
        """Of the first slot."""
        for block, rewards in self.rule.first_slot_rewards(x, self.vectors, offers):
            yield ActionChances(block.rows, np.asarray(block.items), self.policy.explorer.probabilities(rewards, share))

    def _decision_by_table(self, case: Case, share: float, draw: float) -> Decision:
        """The slow path, for a later slot, or candidates that are new or spelled in another way."""
        read = {key: value for key, value in case.items() if key_of(key) in map(key_of, self.policy.columns)}
        found = self._recommend(one_row(read), share, np.array([draw]))
        warn(found.notices)
        assert found.chosen is not None
        if found.chosen[0, 0] == NO_ITEM:
            return Decision(None, 1.0)
        (action,) = self.typed_labels(found)[found.chosen[0]].tolist()
        return Decision(action, found.details[CHOSEN_PROBABILITY][0].as_py())

    @cached_property
    def _for_single_cases(self) -> tuple[CaseEncoder, list[Any], dict[str, int]]:
        places = {label: place for place, label in enumerate(self.catalogue.ids)}
        return CaseEncoder.of(self.policy.encoder), typed_labels(self.catalogue.id_array, self.policy).tolist(), places


def _listed_places(offered: Any, places: dict[str, int]) -> np.ndarray | None:
    """(1, j) sorted positions, if the candidates are distinct and written exactly as the catalogue's IDs. Else None."""
    if isinstance(offered, str):
        offered = [offered] if offered in places else offered.split("|" if "|" in offered else None)
    if not isinstance(offered, list | tuple) and getattr(offered, "ndim", 0) != 1:
        return None
    found = sorted({places.get(str(one), NO_ITEM) for one in offered})
    return np.array([found]) if 0 < len(found) == len(offered) and found[0] != NO_ITEM else None
