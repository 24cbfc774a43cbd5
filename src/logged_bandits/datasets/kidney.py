"""Kidney stone treatments: Simpson's paradox in 700 patients (counts from Atan's Logged Bandits slides)."""

import pyarrow as pa

# (treatment, stone size): (successes, patients)
COUNTS = {
    ("open surgery", "small"): (81, 87),
    ("open surgery", "large"): (192, 263),
    ("percutaneous", "small"): (234, 270),
    ("percutaneous", "large"): (55, 80),
}


def kidney_stones() -> pa.Table:
    return pa.Table.from_pylist(
        [
            {"stone_size": size, "treatment": treatment, "recovered": int(patient < successes)}
            for (treatment, size), (successes, patients) in COUNTS.items()
            for patient in range(patients)
        ]
    )


def stratified_rate(treatment: str) -> float:
    """The success rate if every patient got this treatment, taking stone size to be the only confounder."""
    total = sum(patients for _, patients in COUNTS.values())
    return sum(
        successes / patients * sum(count for (_, other), (_, count) in COUNTS.items() if other == size) / total
        for (given, size), (successes, patients) in COUNTS.items()
        if given == treatment
    )
