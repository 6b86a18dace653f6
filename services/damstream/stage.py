"""What the steps of the engine have in common."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from damstream.readings import Rows
from damstream.table import Indices, Ints

Saved = dict[str, Any]
"""Arrays, numbers and text, in lists and in dicts with text keys."""


class Stage:
    """A step whose memory is `state`: a named tuple of arrays, each with one row per instrument.

    A step does no I/O and reads no clock. Its output depends on the order of its rows, never on where batches were
    cut or how often the clock ticked: what falls due at time T happens once the clock is past T, and is stamped T.
    A step that remembers more than `state` extends `save` and `load`.
    """

    state: tuple[NDArray[Any], ...] = ()

    def save(self) -> Saved:
        return {"state": list(self.state)}

    def load(self, saved: Saved, former: Ints) -> None:
        """Carry on from `saved`, after a restart or under a changed site file.

        `former[i]` is the index that instrument `i` had then, or -1 if it is new.
        """
        carry(self.state, saved["state"], former)


def carry(arrays: Sequence[NDArray[Any]], saved: Sequence[NDArray[Any]], former: Ints) -> None:
    kept = np.flatnonzero(former >= 0)
    for mine, theirs in zip(arrays, saved, strict=True):
        mine[kept] = theirs[former[kept]]


def index_now(then: NDArray[Any], former: Ints) -> Indices:
    """The present indices of instruments that were saved under these, or -1 for one that has gone."""
    present = np.full(max(former.max(), then.max(initial=0)) + 1, -1, np.int32)
    present[former[former >= 0]] = np.flatnonzero(former >= 0)
    return np.asarray(present[then])


def carry_rows(saved: Saved, former: Ints) -> Rows:
    """The rows that a step was holding back."""
    rows = Rows.of(**{**saved, "instrument": index_now(saved["instrument"], former)})
    return rows[rows.instrument >= 0]


def stages_of(owner: object) -> dict[str, Stage]:
    return {name: stage for name, stage in vars(owner).items() if isinstance(stage, Stage)}
