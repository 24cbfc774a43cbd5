"""A methods paragraph for a paper, in the field's terms, with its references."""

from logged_bandits.base.estimate import LEVEL
from logged_bandits.base.stored import Content
from logged_bandits.report.adjustments import is_clustered
from logged_bandits.report.kind_words import Cite
from logged_bandits.report.other_outcomes import limits_on
from logged_bandits.report.words import baseline, in_families, listed, the_outcome

_REFERENCES = {
    "aipw": "Robins JM, Rotnitzky A, Zhao LP. Estimation of regression coefficients when some regressors are not "
    "always observed. J Am Stat Assoc 1994;89(427):846-866.",
    "policy value": "Dudík M, Langford J, Li L. Doubly robust policy evaluation and learning. ICML 2011:1097-1104.",
    "marginal": "Saito Y, Ren Q, Joachims T. Off-policy evaluation for large action spaces via conjunct effect "
    "modeling. ICML 2023:29734-29759.",
    "cross-fitting": "Chernozhukov V, Chetverikov D, Demirer M, et al. Double/debiased machine learning for treatment "
    "and structural parameters. Econom J 2018;21(1):C1-C68.",
    "forward": "Luedtke AR, van der Laan MJ. Statistical inference for the mean outcome under a possibly non-unique "
    "optimal treatment strategy. Ann Stat 2016;44(2):713-742.",
    "anytime": "Waudby-Smith I, Arbour D, Sinha R, Kennedy EH, Ramdas A. Time-uniform central limit theory and "
    "asymptotic confidence sequences. Ann Stat 2024;52(6):2613-2640.",
    "adaptive": "Hadad V, Hirshberg DA, Zhan R, Wager S, Athey S. Confidence intervals for policy evaluation in "
    "adaptive experiments. Proc Natl Acad Sci USA 2021;118(15):e2014602118.",
    "overlap": "Li F, Morgan KL, Zaslavsky AM. Balancing covariates via propensity score weighting. J Am Stat Assoc "
    "2018;113(521):390-400.",
    "partialling": "Robinson PM. Root-N-consistent semiparametric regression. Econometrica 1988;56(4):931-954.",
    "ratios": "Donner A, Zou GY. Closed-form confidence intervals for functions of the normal mean and standard "
    "deviation. Stat Methods Med Res 2012;21(4):347-359.",
    "needed": "Altman DG. Confidence intervals for the number needed to treat. BMJ 1998;317:1309-1312.",
    "balance": "Austin PC. Balance diagnostics for comparing the distribution of baseline covariates between treatment "
    "groups in propensity-score matched samples. Stat Med 2009;28(25):3083-3107.",
    "interaction": "Cochran WG. The combination of estimates from different experiments. Biometrics "
    "1954;10(1):101-129.",
    "groups": "Arkhangelsky D, Imbens GW. Fixed effects and the generalized Mundlak estimator. Rev Econ Stud "
    "2024;91(5):2545-2571.",
    "sensitivity": "Dorn J, Guo K, Kallus N. Doubly-valid/doubly-sharp sensitivity analysis for causal inference with "
    "unmeasured confounding. J Am Stat Assoc 2025;120(549):331-342.",
    "tree": "Athey S, Wager S. Policy learning with observational data. Econometrica 2021;89(1):133-161.",
    "poem": "Swaminathan A, Joachims T. Counterfactual risk minimization: learning from logged bandit feedback. ICML "
    "2015:814-823.",
    "norm-poem": "Swaminathan A, Joachims T. The self-normalized estimator for counterfactual learning. NeurIPS "
    "2015:3231-3239.",
    "deep-treat": "Atan O, Jordon J, van der Schaar M. Deep-Treat: learning optimal personalized treatments from "
    "observational data using neural networks. AAAI 2018;32(1).",
    "dacpol": "Atan O, Zame WR, van der Schaar M. Learning optimal policies from observational data. "
    "arXiv:1802.08679, 2018.",
    "gp": "Alaa AM, van der Schaar M. Bayesian inference of individualized treatment effects using multi-task "
    "Gaussian processes. NeurIPS 2017:3424-3432.",
    "cfr": "Shalit U, Johansson FD, Sontag D. Estimating individual treatment effect: generalization bounds and "
    "algorithms. ICML 2017:3076-3085.",
}
AIPW = "augmented inverse probability weighting (AIPW), which is doubly robust"
_ESTIMATORS = {
    "dr": AIPW,
    "sndr": "self-normalised augmented inverse probability weighting, which is doubly robust",
    "ips": "inverse probability weighting",
    "snips": "self-normalised inverse probability weighting",
    "dm": "outcome regression alone (g-computation)",
    "marginal": "an outcome model whose residuals were weighted by the propensities of groups of items",
}
_LEARNERS = {
    "outcome": "the treatment with the best predicted outcome",
    "constant": "one treatment for all",
    "tree": "a decision tree that maximises doubly robust scores",
}


def methods(result: Content) -> tuple[str, list[str]]:
    """The paragraph, and its references in the order of their numbers."""
    space, outcome = result["space_words"], result["outcome_words"]
    references = {**_REFERENCES, **space.references, **outcome.references}
    cited: list[str] = []

    def cite(*keys: str) -> str:
        """The references' numbers in brackets, or nothing for a method that has no reference."""
        known = [key for key in keys if key in references]
        cited.extend(key for key in known if key not in cited)
        return f" [{', '.join(str(cited.index(key) + 1) for key in known)}]" if known else ""

    sentences = [*_design(result, cite), *outcome.methods(cite), *result["question"].methods(result, cite)]
    sentences += [*space.methods(cite), *_nuisances(result, cite), *_inference(result, cite), *_checks(result, cite)]
    sentences.append(f"Analyses used logged-bandits {result['version']} with seed {result['seed']}.")
    return " ".join(sentences), [references[key] for key in cited]


def _design(result: Content, cite: Cite) -> list[str]:
    design = "a randomised trial" if result["randomised"] else "logged decisions"
    covariates = in_families(result["adjusted_for"])
    treatments = result["space_words"].treatments()
    sentences = [
        f"We analysed {result['rows']:,} records of {design}. The treatment was {result['action']} "
        f"({treatments}), and the outcome was {the_outcome(result)}{' (lower is better)' * result['minimize']}.",
        f"The covariates were {listed(covariates)}." if covariates else "There were no covariates.",
    ]
    if result["propensities"] == "estimated" and not result["randomised"]:
        sentences.append("We assumed no unmeasured confounding, consistency and no interference.")
    sentences += [f"We assumed that {one[0].lower()}{one[1:]}" for one in result["space_words"].assumptions()]
    if result["weight"] is not None:
        sentences.append(f"Records were weighted by the sampling weights in {result['weight']}.")
    if left_out := (result["baseline"] or {}).get("left_out_rows"):
        sentences.append(f"The {left_out:,} records that the comparator was learned from entered no estimate.")
    if result["adjusted_groups"]:
        sentences.append(
            f"Records were compared within the levels of {listed(result['adjusted_groups'])}{cite('groups')}."
        )
    if result["compared_share"] < 1:
        sentences.append(
            "Contrasts from the levels with several treatments were transported to all records by their covariates."
        )
    if (repeats := result["repeats"]) and repeats["order"]:
        sentences.append(
            "Repeated records of one unit were tested for carry-over and for treatment-dependent attrition."
        )
    if missing := sum(result["missing_outcomes"].values()):
        treatment = (
            "were assumed missing at random, and were handled by augmented inverse probability weighting"
            if result["adjusts_missing_outcomes"]
            else "were excluded (a complete-case analysis)"
        )
        sentences.append(f"A further {missing:,} outcomes {treatment}.")
    return sentences


def of_learning(result: Content, cite: Cite) -> list[str]:
    rule = _LEARNERS.get(result["method"], f"the {result['method']} learner's")
    sentences = [f"We learned an individualised treatment rule: {rule}{cite(result['method'])}.", *_constraints(result)]
    gain = f"Its value, and its paired difference from {baseline(result)}, were estimated by {AIPW}"
    sentences.append(f"{gain}{cite('aipw', 'policy value')}.")
    if result["test"] == "forward":
        units = "clusters" if is_clustered(result) else "records"
        order = "at random" if result["time"] is None else f"by their {'first ' * is_clustered(result)}{result['time']}"
        sentences.append(
            f"Validation was sequential{cite('forward')}: {units} were ordered {order}, and each of "
            f"{len(result['blocks'])} blocks ({result['holdout_rows']:,} records in all) scored a rule learned from "
            f"the earlier {units} alone. The estimate is the mean over those rules; the final rule was learned from "
            "all records."
        )
        if result["orders"] > 1:
            sentences.append(
                f"The conclusion is that of the mean limits over {result['orders']} random orders, and the figures "
                "are those of the order nearest to that mean."
            )
    else:
        refit = " The final rule was then refitted on all records." * result["refit"]
        sentences.append(
            f"The rule was learned on {result['training_rows']:,} records and validated once on "
            f"{result['holdout_rows']:,} others.{refit}"
        )
    return sentences


def _constraints(result: Content) -> list[str]:
    sentences = []
    if result["decide_on"] is not None:
        sentences.append(f"The rule could read only {listed(result['decide_on'])}.")
    if spending := result["spending"]:
        limits = [f"at most {share:.1%} of records on {label}" for label, share in spending["capacities"].items()]
        if spending["budget"] is not None:
            limits.insert(0, f"a mean cost of at most {spending['budget']:g}")
        if limits:
            sentences.append(f"It was constrained to {' and '.join(limits)}.")
        if spending["outcome_worth"]:
            sentences.append(f"It maximised net benefit, with a unit of outcome worth {spending['outcome_worth']:g}.")
    sentences += [f"It was constrained to a mean {column} of {words}." for column, words, *_ in limits_on(result)]
    if result["allowed_prefix"] is not None:
        sentences.append("It could not recommend a contraindicated treatment.")
    if result["deferred_share"] is not None:
        sentences.append("It deferred to current practice where overlap was poor or the predicted gain small.")
    return sentences


def of_evaluation(result: Content, cite: Cite) -> list[str]:
    name = result["estimator"]
    estimator = _ESTIMATORS.get(name, f"the {name} estimator")
    sources = cite("aipw", "policy value") if name in ("dr", "sndr") else cite(name)
    text = f"The value of each treatment rule, and its paired difference from {baseline(result)}, were estimated by "
    together = ["The differences' intervals are simultaneous."] * (len(result["policies"]) > 1)
    return [f"{text}{estimator}{sources}.", *together]


def of_effects(result: Content, cite: Cite) -> list[str]:
    sentences = [
        f"Average treatment effects against {result['reference']} were estimated for all records (ATE), the treated "
        f"(ATT) and the untreated (ATU) by {AIPW}{cite('aipw')}.",
        f"The effect in the overlap population (ATO){cite('overlap')} was estimated by regressing outcome residuals "
        f"on treatment residuals{cite('partialling')}.",
    ]
    if result["ratios"]:
        sentences.append(f"Ratios are marginal, with limits recovered from those of the two means{cite('ratios')}.")
    if result["numbers_needed_to_treat"]:
        sentences.append(f"The number needed to treat is the reciprocal of the risk difference{cite('needed')}.")
    sentences.append(
        f"A model of conditional effects ({result['method']}){cite(result['method'].replace('tarnet', 'cfr'))} was "
        f"checked by its calibration slope on {result['holdout_rows']:,} held-out records."
    )
    return sentences


def _nuisances(result: Content, cite: Cite) -> list[str]:
    own = result["own_models"]
    of_choice, of_outcome = result["space_words"].choice_model, result["space_words"].outcome_model
    sentences = ["Propensity scores were recorded when the treatment was chosen."]
    if result["propensities"] == "estimated":
        model = own["propensity_model"] or of_choice
        sentences = [f"Propensity scores were estimated by {model}, with cross-fitting{cite('cross-fitting')}."]
    if own["outcome_model"] == "array":
        sentences.append("Outcome predictions were supplied by the analyst.")
    elif result.get("estimator") not in ("ips", "snips", "clipped-ips", "log-smoothing"):
        sentences.append(f"Outcomes were predicted by {own['outcome_model'] or of_outcome}, fitted on other records.")
    return sentences


def _inference(result: Content, cite: Cite) -> list[str]:
    if result.get("estimator") == "dm":
        return []
    clusters = f", with a jackknife over {result['clusters']:,} clusters" if result["clusters"] else ""
    clusters = clusters or ", with a jackknife over repeated units" * is_clustered(result)
    sentences = [
        f"{LEVEL} confidence intervals rest on the influence function{clusters}, and were widened for skew and few "
        "events.",
        "Records that violate positivity were given the worst and the best outcome in the limits, not extrapolated to.",
    ]
    if planned := result["monitor"]:
        sentences.append(f"They form a confidence sequence, tuned for {planned:,} records{cite('anytime')}.")
    if result["adaptive"]:
        sentences.append(f"Records were given variance-stabilising weights for adaptive assignment{cite('adaptive')}.")
    if result["by_p_value"] is not None:
        sentences.append(f"Effect modification by {result['by']} was tested by Cochran's Q{cite('interaction')}.")
    return sentences


def _checks(result: Content, cite: Cite) -> list[str]:
    sentences = []
    if (result["diagnostics"] or {}).get("balance"):
        sentences.append(
            f"Covariate balance was assessed by standardised mean differences{cite('balance')}, before and after "
            "inverse probability weighting."
        )
    bounds = [one.get("sensitivity") for one in result.get("policies", [result])]
    if any(result.get("sensitivity", {}).values() if result["command"] == "effects" else bounds):
        sentences.append(
            f"Unmeasured confounding was bounded under the marginal sensitivity model{cite('sensitivity')}."
        )
    return sentences
