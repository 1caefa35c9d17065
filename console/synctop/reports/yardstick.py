"""Two runs of one job, measured against the same computing level.

The analysis learns that level from each run alone. Waiting that recurs within every step lowers it, and so hides, and
chance in it moves all of a run's blocks alike. SM activity is itself a share of time, so it can be carried from one
run to the other. Power cannot: it differs from GPU to GPU, and with the power limit.
"""

from dataclasses import replace

import numpy as np

from synctop.analysis.tally import State, Sum
from synctop.arrays import ratio
from synctop.reports.accounts import Extra
from synctop.reports.document import particulars
from synctop.reports.steady import Steady, steady_part
from synctop.reports.survey import Run

_WAITING_SM_PCT = 15
_SOLE_JOB_SHARE = 0.9
_COMPUTING_SHARE = 0.5


def on_one_scale(before: Run, after: Run) -> tuple[Steady, Steady]:
    """The steady parts of both. Where the runs are not alike enough, each keeps its own scale."""
    old, new = steady_part(before), steady_part(after)
    if (
        not (_is_one_job(before) and _is_one_job(after))
        or particulars(before)["models"] != particulars(after)["models"]
    ):
        return old, new
    old_level, new_level = _level(old), _level(new)
    if not (old_level > 0 and new_level > 0):
        return old, new
    top = max(old_level, new_level)
    return _rescaled(old, old_level / top), _rescaled(new, new_level / top)


def _is_one_job(run: Run) -> bool:
    least_s = _SOLE_JOB_SHARE * run.books.whole.tally.allocated_s
    jobs = [job for job in run.books.jobs.values() if job.tally.allocated_s >= least_s]
    return any(job.summary and job.summary.basis == "SM activity" for job in jobs)


def _level(part: Steady) -> float:
    """How far above waiting the SM activity stood for each second that was booked as computing."""
    rows = part.bins.T
    computing_s, allocated_s = rows[State.PRODUCTIVE] + rows[State.THROTTLED], rows[: State.UNALLOCATED].sum(0)
    activity = ratio(rows[Extra.SM_SUM], rows[Extra.SM_COUNT]) * rows[: State.UNKNOWN].sum(0)
    above_waiting = activity - _WAITING_SM_PCT * rows[Sum.BUSY_S]
    stepping = (computing_s > _COMPUTING_SHARE * allocated_s) & np.isfinite(activity)
    return float(above_waiting[stepping].sum() / computing_s[stepping].sum()) if stepping.any() else np.nan


def _rescaled(part: Steady, scale: float) -> Steady:
    bins = part.bins.copy()
    for useful, lost in ((State.PRODUCTIVE, State.SYNC_WAIT), (Sum.PRODUCTIVE_ENERGY_J, Extra.WASTED_J)):
        bins[:, lost] += bins[:, useful] * (1 - scale)
        bins[:, useful] *= scale
    return replace(part, bins=bins, scale=scale)
