"""A table from integers to values, kept as sorted tensors."""

import torch
from torch import Tensor

__all__ = ["HashTable"]


class HashTable:
    """Maps int32 or int64 keys to values. It grows as needed, whatever `max_size`."""

    def __init__(
        self,
        device: torch.device | str,
        key_dtype: torch.dtype,
        value_dtype: torch.dtype,
        max_size: int = -1,
    ) -> None:
        if key_dtype not in (torch.int32, torch.int64):
            raise TypeError(f"a HashTable's keys must be int32 or int64, not {key_dtype}")
        self.device, self.key_dtype, self.value_dtype = torch.device(device), key_dtype, value_dtype
        self.keys_data = torch.empty(0, dtype=key_dtype, device=device)
        self.values_data = torch.empty(0, dtype=value_dtype, device=device)

    def insert(self, keys: Tensor, values: Tensor | None = None) -> None:
        """Add keys, with zeros unless values are given. A key keeps its first value."""
        self._check(keys, values)
        given = self.values_data.new_zeros(len(keys)) if values is None else values
        ordered, order = torch.cat([self.keys_data, keys]).sort(stable=True)
        is_first = _differs_from_previous(ordered)
        self.keys_data = ordered[is_first]
        self.values_data = torch.cat([self.values_data, given])[order[is_first]]

    def query(self, keys: Tensor, values: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Each key's value, in `values` if that is given, and whether the key is missing."""
        self._check(keys, values)
        places, found = self._find(keys)
        out = self.values_data.new_zeros(len(keys)) if values is None else values
        out[found] = self.values_data[places[found]]
        return out, ~found

    def insert_exist_keys(self, keys: Tensor, values: Tensor) -> Tensor:
        """Give the keys that are present their last new value, and tell which are missing."""
        self._check(keys, values)
        places, found = self._find(keys)
        ordered, order = places[found].flip(0).sort(stable=True)
        is_last = _differs_from_previous(ordered)
        self.values_data[ordered[is_last]] = values[found].flip(0)[order[is_last]]
        return ~found

    def assign_arange_(self) -> Tensor:
        """Number the keys in the order of `items`, and return their count."""
        self.values_data = torch.arange(len(self.keys_data), device=self.device).to(
            self.value_dtype
        )
        return self.items()[2]

    def items(self, max_size: int = -1) -> tuple[Tensor, Tensor, Tensor]:
        """The keys in ascending order, their values, and their count as a tensor of one element."""
        end = None if max_size < 0 else max_size
        keys, values = self.keys_data[:end].clone(), self.values_data[:end].clone()
        return keys, values, keys.new_tensor([len(keys)])

    def _find(self, keys: Tensor) -> tuple[Tensor, Tensor]:
        first, end = (
            torch.searchsorted(self.keys_data, keys.contiguous(), right=right)
            for right in (False, True)
        )
        return first, first < end

    def _check(self, keys: Tensor, values: Tensor | None) -> None:
        for name, given, dtype in (
            ("keys", keys, self.key_dtype),
            ("values", values, self.value_dtype),
        ):
            if given is not None and given.dtype != dtype:
                raise TypeError(f"the {name} are {given.dtype}, but the table holds {dtype}")
            if given is not None and given.shape != (keys.numel(),):
                raise ValueError(
                    f"the {name} have shape {tuple(given.shape)}, not ({keys.numel()},)"
                )


def _differs_from_previous(ordered: Tensor) -> Tensor:
    differs = torch.ones_like(ordered, dtype=torch.bool)
    differs[1:] = ordered[1:] != ordered[:-1]
    return differs
