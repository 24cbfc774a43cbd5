"""Open Bandit Pipeline's side of `benchmarks.peers`. It runs in obp's own environment, and imports nothing of ours."""

import json
import sys
import time

import numpy as np
import torch
from obp import ope
from obp.policy import NNPolicyLearner


def intervals(arrays: dict[str, np.ndarray]) -> dict[str, object]:
    rows, actions = arrays["target"].shape
    feedback = {"n_rounds": rows, "n_actions": actions, "position": None, "context": np.zeros((rows, 1))}
    feedback |= {"action": arrays["action"], "reward": arrays["outcome"], "pscore": arrays["propensity"]}
    estimators = [
        ope.InverseProbabilityWeighting(),
        ope.SelfNormalizedInverseProbabilityWeighting(),
        ope.DoublyRobust(),
    ]
    given = {
        "action_dist": arrays["target"][:, :, None],
        "estimated_rewards_by_reg_model": arrays["predicted"][:, :, None],
    }
    start = time.perf_counter()
    evaluation = ope.OffPolicyEvaluation(feedback, estimators)
    evaluation.estimate_intervals(**given, n_bootstrap_samples=100, random_state=0)
    return {"seconds": time.perf_counter() - start, "values": list(evaluation.estimate_policy_values(**given).values())}


def policy(arrays: dict[str, np.ndarray], **options: object) -> dict[str, object]:
    x, action = arrays["x"], arrays["action"]
    start = time.perf_counter()
    learner = NNPolicyLearner(
        n_actions=int(action.max()) + 1,
        dim_context=x.shape[1],
        max_iter=40,
        batch_size=256,
        random_state=0,
        **options,
    )
    learner.fit(context=x, action=action, reward=arrays["outcome"], pscore=arrays["propensity"])
    return {
        "seconds": time.perf_counter() - start,
        "chosen": learner.predict(arrays["new"])[:, :, 0].argmax(1).tolist(),
    }


if __name__ == "__main__":
    task, path, threads, options = sys.argv[1:]
    torch.set_num_threads(int(threads))
    print(json.dumps({"intervals": intervals, "policy": policy}[task](dict(np.load(path)), **json.loads(options))))
