"""Stand-ins for the CUDA modules that projects compile, with their names and argument orders.

Callers supply autograd. A function that is given an output fills it, and reads its sizes from the
tensors and not from the leading integers.
"""
