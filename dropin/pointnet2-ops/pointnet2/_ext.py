"""The compiled layer under VoteNet's name.

This folder has no `__init__.py`, so that it joins a project's own folder of that name.
"""

from pointnet2_ops._ext import *  # noqa: F403
