"""The settings of convolutions. Only `kmap_mode` and `downsample_mode` change results."""

import enum
from typing import Any


class Dataflow(enum.Enum):
    """The original's choice of kernels, which has no effect."""

    ImplicitGEMM = 0
    GatherScatter = 1
    FetchOnDemand = 2
    CodedCSR = 3


class Config(dict[str, Any]):
    """A dict whose keys are also attributes."""

    __setattr__ = dict.__setitem__  # type: ignore[assignment]

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(name)
        return self[name]

    def copy(self) -> "Config":
        """The same settings in another object."""
        return Config(self)


_default = Config(
    kmap_mode="hashmap_on_the_fly",
    downsample_mode="spconv",
    dataflow=Dataflow.ImplicitGEMM,
    ifsort=False,
    split_mask_num=1,
    split_mask_num_bwd=3,
)
_global: Any = None


def get_default_conv_config(conv_mode: Any = None, training: bool = False) -> Config:
    """The one default, so a change to it reaches every layer that has no other."""
    return _default


def get_global_conv_config() -> Any:
    """The settings of layers that have none of their own, or None."""
    return _global


def set_global_conv_config(conv_config: Any) -> None:
    """Give settings to the layers that have none of their own."""
    global _global
    _global = conv_config


def clear_global_conv_config() -> None:
    """Go back to the default."""
    set_global_conv_config(None)


def set_conv_mode(conv_mode: Any) -> None:
    """Changes no result, as in the original."""


def set_kmap_mode(kmap_mode: str) -> None:
    """Changes no result, as in the original: set a configuration's `kmap_mode`."""


def set_downsample_mode(downsample_mode: str) -> None:
    """Changes no result, as in the original: set a configuration's `downsample_mode`."""
