"""Every elementwise function, what it is in mpmath, and the points at which it is awkward.

A row's name starts with the function's own. What tells its rows apart follows a space.
"""

from special_points import of_numpy, of_special, of_stats

ROWS = of_numpy.ROWS | of_special.ROWS | of_stats.ROWS
