"""The portable steps, as they are: a GPU's plain batch norm is torch's own fused kernel."""

from strewn.backends.portable.normalization import *  # noqa: F403
