"""The adapted model as a plain module."""

import torch
from torch import Tensor, nn

from .family import Family
from .network import Tapped


class Adapted(nn.Module):
    """A network, the maps that undo the drift, and the calibration and prior of its logits."""

    bias: Tensor

    def __init__(
        self, network: Tapped, maps: list[tuple[Family, Tensor]], power: float, bias: Tensor
    ) -> None:
        super().__init__()
        self.network, self.power, self.training = network, power, False
        self.families = {family.site: (family, f"state{i}") for i, (family, _) in enumerate(maps)}
        for family, state in maps:
            self.register_buffer(self.families[family.site][1], state)
        self.register_buffer("bias", bias.to(network.device, torch.float32))

    def forward(self, x: Tensor) -> Tensor:
        return self.power * self.network(x, self._undo) + self.bias

    def _undo(self, site: str, x: Tensor) -> Tensor:
        if site not in self.families:
            return x
        family, name = self.families[site]
        return family.undo(x, self.get_buffer(name))
