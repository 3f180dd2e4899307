"""The compiled layer under PointNeXt's name."""

import pointnet2_ops  # noqa: F401 (says how to get strewn)

from strewn._extensions.pointnet2_batch import *  # noqa: F403
