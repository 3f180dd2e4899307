"""Back ends: the primitives on tensors, with no autograd, for one kind of device each."""

import strewn._torch  # noqa: F401
