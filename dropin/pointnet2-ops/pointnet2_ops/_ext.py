"""The compiled layer, which projects call from autograd functions of their own."""

from strewn._extensions.pointnet2 import *  # noqa: F403
