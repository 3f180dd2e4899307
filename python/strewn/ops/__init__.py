"""Differentiable operations on feature matrices. Every layer goes through these."""

import strewn._torch  # noqa: F401
