"""The type of a convolution's `act_type`."""


class Activation:
    """An activation that spconv fuses into a layer. Pickles make it empty, so it is no `Enum`."""

    None_: "Activation"
    ReLU: "Activation"
    Sigmoid: "Activation"
    LeakyReLU: "Activation"

    def __init__(self, value: int = 0) -> None:
        self.value = value

    def __setstate__(self, value: int) -> None:
        self.value = value

    def __reduce__(self) -> tuple[type, tuple[int]]:
        return Activation, (self.value,)

    def __int__(self) -> int:
        return self.value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Activation) and self.value == other.value

    def __hash__(self) -> int:
        return self.value


Activation.None_, Activation.ReLU, Activation.Sigmoid, Activation.LeakyReLU = map(
    Activation, range(4)
)
