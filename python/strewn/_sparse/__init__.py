"""The sparse core. A front end names its `sites`, and moves features with its `functions`.

What it builds from these has gradients, every back end and export. Sizes here depend on the data,
so a front end hides its calls from the compiler, with `torch.compiler.disable`.
"""

import strewn._torch  # noqa: F401
