"""A measure of work that no clock or load affects."""

import sys
from collections import Counter


def calls_in(job):
    """By name, how often `job()` calls each Python function."""
    counts, outer = Counter(), sys.getprofile()

    def count(frame, event, argument):
        counts[frame.f_code.co_name] += event == "call"

    sys.setprofile(count)
    try:
        job()
    finally:
        sys.setprofile(outer)
    return counts
