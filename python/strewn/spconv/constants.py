"""spconv's settings. Programs assign to them, but only the first has an effect."""

import os

SAVED_WEIGHT_LAYOUT = os.environ.get("SPCONV_SAVED_WEIGHT_LAYOUT", "")
"""The axes of the weights that are loaded: "RSCK" from spconv 1, "RSKC" from 2.0 and 2.1."""

ALL_WEIGHT_IS_KRSC = True
SPCONV_ALLOW_TF32 = False
SPCONV_DO_SORT = True
SPCONV_USE_DIRECT_TABLE = False
