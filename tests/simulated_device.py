"""A PyTorch device whose tensors are CPU tensors in disguise, and that is as strict as CUDA.

It refuses what CUDA refuses (mixed devices, NumPy views) and what CUDA would do in a varying order
(float sums by atomics), and it lists the operations for which CUDA would make the host wait.
PyTorch cannot forget a device, so it takes a process of its own.
"""

import contextlib

import torch
from torch.utils import backend_registration
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map

NAME = "simulated"
IS_SUPPORTED = hasattr(backend_registration, "_setup_privateuseone_for_python_backend")

waits = []
"""The operations so far that would have synchronised."""

operations = []
"""All of the device's operations so far, views included."""
allows_atomics = False
"""Whether float sums may come in any order."""

_KEYS = torch._C.DispatchKey
_COMPOSITE = _KEYS.CompositeImplicitAutograd
_WAITING = {"_local_scalar_dense", "_unique2", "bincount", "equal", "is_nonzero", "masked_select"}
_WAITING |= {"allclose", "nonzero", "unique_consecutive", "unique_dim"}
_INDEXING = {"index", "index_put", "_index_put_impl"}


class _Disguised(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, values):
        layout = values.shape, values.stride(), values.storage_offset()
        tensor = cls._make_wrapper_subclass(cls, *layout, dtype=values.dtype, device=f"{NAME}:0")
        tensor.on_cpu = values
        return tensor

    @classmethod
    def __torch_dispatch__(cls, operation, types, arguments=(), keywords=None):
        return _run(operation, arguments, keywords or {})

    def tolist(self):
        return self.cpu().tolist()

    def __repr__(self):
        return f"{NAME}({self.on_cpu})"


class _Factories(TorchDispatchMode):
    def __torch_dispatch__(self, operation, types, arguments=(), keywords=None):
        return _run(operation, arguments, keywords or {})


def _run(operation, arguments, keywords):
    tensors = [each for each in tree_leaves((arguments, keywords)) if torch.is_tensor(each)]
    has_ours, wanted = any(isinstance(each, _Disguised) for each in tensors), keywords.get("device")
    stays = has_ours if wanted is None else wanted.type == NAME
    if operation.namespace == "strewn" and not any(each.is_meta for each in tensors):
        keys = torch._C.DispatchKeySet(_KEYS.PrivateUse1 if has_ours else _KEYS.CPU)
        with _Factories():
            return operation.redispatch(keys, *arguments, **keywords)
    if not (has_ours or stays):
        return operation(*arguments, **keywords)
    # Inference mode lets composite operations through whole.
    if torch._C._dispatch_has_kernel_for_dispatch_key(operation.name(), _COMPOSITE):
        with _Factories():
            return operation._op_dk(_COMPOSITE, *arguments, **keywords)
    name = operation._opname.rstrip("_")
    operations.append(name)
    _check_devices(name, arguments, tensors)
    if _waits(name, arguments, keywords, has_ours, stays):
        waits.append(name)
    plain, named = tree_map(lambda each: getattr(each, "on_cpu", each), (arguments, keywords))
    if not allows_atomics:
        _check_order(name, plain)
    results = operation(
        *plain, **named | ({} if wanted is None else {"device": torch.device("cpu")})
    )
    if name == "copy":
        return arguments[0]
    if not stays:
        return results
    results = tree_map(lambda each: _Disguised(each) if torch.is_tensor(each) else each, results)
    if torch.Tag.inplace_view in operation.tags or "out" in keywords:
        return return_and_correct_aliasing(operation, arguments, keywords, results)
    is_in_place = operation._opname.endswith("_") and operation._schema.is_mutable
    return arguments[0] if is_in_place else results


def _check_devices(name, arguments, tensors):
    if name in ("copy", "_to_copy") or (name in _INDEXING and isinstance(arguments[0], _Disguised)):
        tensors = arguments[2:3] if name in _INDEXING else ()
    if any(
        not isinstance(each, _Disguised) and (each.dim() or not each.is_cpu) for each in tensors
    ):
        raise RuntimeError(f"{name} expected all tensors to be on the same device")


def _waits(name, arguments, keywords, has_ours, stays):
    if name == "_to_copy":
        return has_ours != stays and not keywords.get("non_blocking")
    if name == "copy":
        return arguments[0].device != arguments[1].device and bool(arguments[1].dim())
    if name in _INDEXING:
        indices = [each for each in arguments[1] if each is not None]
        return any(each.dtype is torch.bool or each.is_cpu for each in indices)
    return name in _WAITING or (name == "repeat_interleave" and keywords.get("output_size") is None)


def _check_order(name, arguments):
    is_sum = name == "scatter_reduce" and arguments[4] in ("sum", "mean", "prod")
    if (is_sum or name in ("index_add", "scatter_add")) and arguments[0].is_floating_point():
        axis, index = 0 if name == "index_add" else arguments[1], arguments[2]
        if not index.sort(axis).values.diff(dim=axis).all():
            raise RuntimeError(f"{name} with a repeated index has no fixed order on a GPU")


class _Module(getattr(backend_registration, "_DummyBackendModule", object)):
    def get_amp_supported_dtype(self):
        return [torch.float16, torch.bfloat16]


@contextlib.contextmanager
def running():
    """Registers the device, once in a process, and gives it."""
    backend_registration._setup_privateuseone_for_python_backend(NAME, _Module())
    # `torch.tensor(data, device=...)` then copies by an operation that can be intercepted.
    torch._C._set_only_lift_cpu_tensors(True)
    library = torch.library.Library("_", "IMPL")
    library.fallback(torch.library.fallthrough_kernel, "AutocastPrivateUse1")
    with _Factories():
        yield torch.device(NAME, 0)
