"""Python imports this as it starts, in every process under the launcher."""

import importlib.machinery
import importlib.util
import os
import sys

sys.path[:] = [folder for folder in sys.path if folder != os.path.dirname(__file__)]
try:
    # The environment's own module of this name, which this one hides.
    if (spec := importlib.machinery.PathFinder.find_spec(__name__)) and spec.loader:
        spec.loader.exec_module(importlib.util.module_from_spec(spec))
finally:
    from strewn.cpu import _imports

    _imports.start()
