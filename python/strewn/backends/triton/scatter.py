"""Reductions along an axis. The portable ones already run on this back end's gather-reduce."""

from strewn.backends.portable.scatter import gather, groups_needed, place, reduce, statistic

__all__ = ["gather", "groups_needed", "place", "reduce", "statistic"]
