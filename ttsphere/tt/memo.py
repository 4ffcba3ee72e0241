"""Remembers a tensor's entries, so that its function is never asked for one twice.

Along a long mode whole fibres are kept, each under one key, so an entry costs 8 bytes and is not
searched for. All other entries are kept singly. NaN marks an entry that is not yet known.
"""

import math
from collections.abc import Callable

import numpy as np

Ask = Callable[[np.ndarray], np.ndarray]  # from (m, d) indices, which it may change, to m values
_LONG = 16  # the least size of a mode whose fibres are kept whole


def _matches(wanted: np.ndarray, ordered: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which of the wanted keys are among the ordered ones, and where."""
    if not len(ordered):
        return np.zeros(0, int), np.zeros(0, int)
    places = ordered.searchsorted(wanted)
    found = np.flatnonzero(ordered.take(places, mode="clip") == wanted)
    return found, places[found]


def _equal_pairs(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every i and j for which first[i] equals second[j]."""
    order = second.argsort()
    ordered = second[order]
    high = ordered.searchsorted(first, "right")
    counts = high - ordered.searchsorted(first, "left")
    within = np.arange(counts.sum()) + np.repeat(high - counts.cumsum(), counts)
    return np.repeat(np.arange(len(first)), counts), order[within]


class _Singles:
    """Values by key, in sorted runs of falling length, so that adding seldom moves them all."""

    def __init__(self) -> None:
        self.runs: list[tuple[np.ndarray, np.ndarray]] = []

    def add(self, keys: np.ndarray, values: np.ndarray) -> None:
        while self.runs and len(self.runs[-1][0]) <= 4 * len(keys):
            old_keys, old_values = self.runs.pop()
            keys = np.concatenate([old_keys, keys])
            order = keys.argsort(kind="stable")  # which merges two runs in one pass
            keys, values = keys[order], np.concatenate([old_values, values])[order]
        self.runs.append((keys, values))


class _Fibres:
    """Whole fibres along one mode. The key of each is the flat index of its first entry."""

    def __init__(self, size: int, stride: int) -> None:
        self.size, self.stride = size, stride
        self.keys, self.rows = np.zeros(0, int), np.zeros(0, int)  # in the keys' order
        self.values = np.zeros((0, size))

    def split(self, flat: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The keys of the fibres through these entries, and the entries' places along them."""
        along = flat // self.stride % self.size
        return flat - along * self.stride, along

    def add(self, keys: np.ndarray, values: np.ndarray) -> None:
        before, places = len(self.values), self.keys.searchsorted(keys)
        self.keys = np.insert(self.keys, places, keys)
        self.rows = np.insert(self.rows, places, before + np.arange(len(keys)))
        # In place, to need no second copy. No view of the array is ever kept.
        self.values.resize((before + len(keys), self.size), refcheck=False)
        self.values[before:] = values


class Memo:
    """Each method is given the function to ask, so that no cycle keeps the values alive."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self._shape, self._singles = shape, _Singles()
        self._fibres: dict[int, _Fibres] = {}
        if math.prod(shape) < 2**63:
            self._weights = np.array([math.prod(shape[mode + 1 :]) for mode in range(len(shape))])
            for mode, (size, stride) in enumerate(zip(shape, self._weights.tolist(), strict=True)):
                if size >= _LONG:
                    self._fibres[mode] = _Fibres(size, stride)
        else:
            self._weights = np.random.default_rng(0).integers(-(2**63), 2**63, (len(shape), 2))

    def points(self, ask: Ask, indices: np.ndarray) -> np.ndarray:
        return self._entries(ask, indices @ self._weights, lambda wanted: indices[wanted])

    def fibres(self, ask: Ask, before: np.ndarray, after: np.ndarray) -> np.ndarray:
        """The entries [before[a], i, after[b]], shaped (a, i, b)."""
        mode = before.shape[1]
        block = len(before), self._shape[mode], len(after)
        starts = (before @ self._weights[:mode])[:, None] + after @ self._weights[mode + 1 :]
        if mode in self._fibres:
            found = self._whole(ask, mode, starts.ravel())
            return np.ascontiguousarray(found.reshape(len(before), len(after), -1).swapaxes(1, 2))

        def indices(wanted: np.ndarray) -> np.ndarray:
            a, i, b = np.unravel_index(wanted, block)
            # Each mode's indices lie together in memory, which is how functions read them.
            return np.concatenate([before.T.take(a, 1), i[None], after.T.take(b, 1)]).T

        steps = np.multiply.outer(np.arange(block[1]), self._weights[mode])
        sums = (starts[:, None] + steps[:, None]).reshape(-1, *steps.shape[1:])
        return self._entries(ask, sums, indices).reshape(block)

    def _entries(
        self, ask: Ask, sums: np.ndarray, indices: Callable[[np.ndarray], np.ndarray]
    ) -> np.ndarray:
        """The entries whose weighted indices have these sums. `indices` gives those of some."""
        if sums.ndim == 2:
            # No flat index fits in an integer. Two random sums, wrapped round, give a key of 106
            # bits: among 10^9 entries, the chance that any two share one is under 10^-13.
            sums = (sums >> 11).astype(float).view(complex)[:, 0]
        keys, inverse = np.unique(sums, return_inverse=True)
        values = np.full(len(keys), np.nan)
        for known_keys, known in self._singles.runs:
            found, places = _matches(keys, known_keys)
            values[found] = known[places]
        for kept in self._fibres.values():
            starts, along = kept.split(keys)
            found, places = _matches(starts, kept.keys)
            values[found] = kept.values[kept.rows[places], along[found]]
        if len(new := np.flatnonzero(np.isnan(values))):
            origins = np.empty(len(keys), int)
            origins[inverse] = np.arange(len(inverse))
            values[new] = ask(indices(origins[new]))
            self._singles.add(keys[new], values[new])
        return values[inverse]

    def _whole(self, ask: Ask, mode: int, starts: np.ndarray) -> np.ndarray:
        """The fibres with these keys along a long mode, one to a row."""
        kept = self._fibres[mode]
        ordered = np.sort(starts)
        is_new = np.concatenate([[True], ordered[1:] != ordered[:-1]])
        is_new[_matches(ordered, kept.keys)[0]] = False
        if len(new := ordered[is_new]):
            values = self._crossings(kept, new)
            unknown = np.isnan(values)
            if unknown.any():
                firsts = np.array(np.unravel_index(new, self._shape))
                indices = np.repeat(firsts, np.count_nonzero(unknown, axis=1), axis=1)
                indices[mode] = np.broadcast_to(np.arange(kept.size), values.shape)[unknown]
                values[unknown] = ask(indices.T)
            kept.add(new, values)
        return kept.values[kept.rows[kept.keys.searchsorted(starts)]]

    def _crossings(self, kept: _Fibres, new: np.ndarray) -> np.ndarray:
        """What is known of new fibres, from single entries and from fibres along other modes."""
        values = np.full((len(new), kept.size), np.nan)
        for keys, known in self._singles.runs:
            starts, along = kept.split(keys)
            found, places = _matches(starts, new)
            values[places, along[found]] = known[found]
        for other in self._fibres.values():
            if other is not kept and len(other.keys):
                # Two fibres cross if they lie in one plane of their two modes.
                (our_planes, across), (their_planes, along) = (
                    other.split(new),
                    kept.split(other.keys),
                )
                ours, theirs = _equal_pairs(our_planes, their_planes)
                values[ours, along[theirs]] = other.values[other.rows[theirs], across[ours]]
        return values
