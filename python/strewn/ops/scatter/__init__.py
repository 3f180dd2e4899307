"""Reductions along an axis and along edges, as operators registered in `torch.ops.strewn`."""
