"""`diagnose`: all that stands between a function and a right, fast derivative, in one report.

Reading order: `examination` (the steps), `problems` (what they give), `plain_runs` and `snapshot`
(running `f` as it is, and undoing that), `survey` and `bypass` (recording it, past refusals),
`differences` (whether a derivative is wrong) and `blame` (where).
"""

from pyad.diagnosis.examination import diagnose

__all__ = ["diagnose"]
