"""What the original puts in place of its operators when it was not compiled.

The operators always exist here. These names remain for code that imports them.
"""

from typing import Any, NoReturn


def cuda_version_placeholder() -> int:
    """The CUDA version of a build without CUDA."""
    return -1


def _missing(*arguments: Any, **keywords: Any) -> NoReturn:
    raise ImportError("this is a placeholder: call the function in torch_scatter itself")


scatter_placeholder = scatter_arg_placeholder = _missing
segment_csr_placeholder = segment_csr_arg_placeholder = gather_csr_placeholder = _missing
segment_coo_placeholder = segment_coo_arg_placeholder = gather_coo_placeholder = _missing
