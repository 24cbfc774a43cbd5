"""What someone who holds a saved model or result can read back of its log. It knows the file formats alone."""

import io
import json
import re
import zipfile

import numpy as np

_NUMBER = re.compile(r"-?\d+\.\d+(?:e[-+]?\d+)?")


class SavedModel:
    def __init__(self, path):
        with zipfile.ZipFile(path) as archive:
            members = {name: archive.read(name) for name in archive.namelist()}
        self.arrays = {name: np.load(io.BytesIO(one)) for name, one in members.items() if name.endswith(".npy")}
        self.text = "\n".join(one.decode() for name, one in members.items() if name not in self.arrays)
        self.parts = list(self._parts(json.loads(members["model.json"])["model"]))

    def _parts(self, item):
        if isinstance(item, dict) and "fields" in item:
            yield item
        for inner in item.values() if isinstance(item, dict) else item if isinstance(item, list) else ():
            yield from self._parts(inner)

    def fields(self, part):
        return {
            name: self.arrays[value["array"]] if isinstance(value, dict) and "array" in value else value
            for name, value in part["fields"].items()
        }

    def of_kind(self, kind):
        return [self.fields(part) for part in self.parts if part["kind"] == kind]

    def numbers(self, *, unscaled=True):
        """Every number that it holds and, if `unscaled`, the same with each scaler undone."""
        floats = [one.ravel() for one in self.arrays.values() if one.dtype == np.float64]
        stored = np.concatenate([np.array(_NUMBER.findall(self.text), float), *floats])
        stored = np.unique(stored[np.abs(stored) < 1e100])
        if not unscaled:
            return stored
        scalings = {pair for one in self.of_kind("scaler") for pair in zip(one["centre"], one["scale"], strict=True)}
        return np.concatenate([stored, *(centre + scale * stored for centre, scale in scalings if scale < np.inf)])

    def points(self):
        """Of each kernel: its points in the features' own units, and the columns' scales."""
        for kind in ("kernel_basis", "gaussian process"):
            for one in self.of_kind(kind):
                scaler = self.fields(one["scaler"])
                scaled = one["points"] if "points" in one else one["anchors"] @ np.linalg.pinv(one["stretch"])
                plain = one["columns"] < len(scaler["centre"])
                centre, scale = (scaler[name][one["columns"][plain]] for name in ("centre", "scale"))
                yield centre + scale * scaled[:, plain], centre, scale


def recovered_rows(model, secrets):
    """How many rows of the (n, d) secret columns a stored point is, within a thousandth of a standard deviation."""
    found = np.zeros(len(secrets), bool)
    for points, centre, scale in model.points():
        column = np.abs(centre[:, None] - secrets.mean(axis=0)) < secrets.std(axis=0)
        stored, secret = np.nonzero(column)
        if len(stored) >= 3:
            distances = np.abs(points[:, None, stored] - secrets[:, secret]) / scale[stored]
            found |= (distances.max(axis=2) < 1e-3).any(axis=0)
    return int(found.sum())


def recovered_values(numbers, column):
    """The column's values, and midpoints of neighbouring ones, that are among the numbers. Its extremes may be."""
    values = np.unique(column[~np.isnan(column)])
    sought = np.r_[values[1:-1], (values[1:] + values[:-1]) / 2]
    numbers = np.r_[-np.inf, np.sort(numbers), np.inf]
    place = np.searchsorted(numbers, sought)
    return sought[np.minimum(numbers[place] - sought, sought - numbers[place - 1]) < 2e-15 * np.abs(sought)].tolist()


def printed_values(text, column):
    """The column's values, but for its extremes, that the text shows to six digits or more."""
    values = np.unique(column[~np.isnan(column)])[1:-1]
    found = []
    for printed in set(_NUMBER.findall(text)):
        if "e" not in printed and len(printed.replace(".", "").strip("-0")) >= 6:
            places = len(printed.partition(".")[2])
            found += values[np.abs(values - float(printed)) <= 0.51 * 10.0**-places].tolist()
    return found


def recovered_outcomes(model, outcomes):
    """How many outcomes follow from undoing the last step of each row's hash, and comparing it with the one before."""

    def unshifted(z, shift):
        return z ^ (z >> np.uint64(shift)) ^ (z >> np.uint64(2 * shift))

    def inverse(factor):
        return np.uint64(pow(factor, -1, 2**64))

    (rows,) = model.of_kind("training rows")
    after, before = (model.fields(rows[name])["rows"] for name in ("with_outcome", "without_outcome"))
    undone = unshifted(unshifted(after, 31) * inverse(0x94D049BB133111EB), 27) * inverse(0xBF58476D1CE4E5B9)
    undone = unshifted(undone, 30) - np.uint64(0x9E3779B97F4A7C15)
    differences = (undone[:, None] ^ before).ravel()
    found = differences[differences < 2**32].astype(np.uint32).view(np.float32)
    return int(np.isin(outcomes.astype(np.float32), found).sum())


def recovered_by_subtraction(model, secrets):
    """Whether the sums behind two scalers' means differ by the last row of the (n, d) secret columns."""
    centres = [one["centre"][one["centre"] > 1000][: secrets.shape[1]] for one in model.of_kind("scaler")]
    centres = [one for one in centres if len(one) == secrets.shape[1]]
    rows = (len(secrets) * first - (len(secrets) - 1) * second for first in centres for second in centres)
    return any(np.all(np.abs(row - secrets[-1]) < 0.05 * secrets.std(axis=0)) for row in rows)
