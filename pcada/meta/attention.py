"""Conservative sparse attention (eq. 14 to 16)."""

import torch
from torch import Tensor, nn

CODE_SIZE = 16
SHARPNESS = 100
# The spread given to the decoder's scores. It keeps the channels near the threshold on the
# slope of the sigmoid, where there is a gradient.
SCORE_SPREAD = 0.05
# A domain that lies one standard deviation from the source starts with a code of this spread.
CODE_SPREAD = 3.0


class Attention(nn.Module):
    """Reads a batch's features, and closes the share `sparsity` of the channels for its domain."""

    centre: Tensor
    spread: Tensor

    def __init__(self, n_features: int, n_channels: int, sparsity: float) -> None:
        super().__init__()
        self.encoder = nn.Linear(n_features, CODE_SIZE, bias=False)
        self.decoder = nn.Linear(CODE_SIZE, n_channels, bias=False)
        nn.init.normal_(self.encoder.weight, std=CODE_SPREAD / n_features**0.5)
        nn.init.normal_(self.decoder.weight)
        self.n_closed = min(round(sparsity * n_channels), n_channels - 1)
        self.register_buffer("centre", torch.zeros(n_features))
        self.register_buffer("spread", torch.ones(()))

    def calibrate(self, source: Tensor) -> None:
        """Measure domains from the source, so that what all of them share decides nothing."""
        self.centre.copy_(source.mean(dim=0))
        self.spread.copy_((source - self.centre).square().mean().sqrt() + 1e-6)

    def scores(self, features: Tensor) -> Tensor:
        """Eq. 14, with the batch's mean for its sum. `features` is (..., rows, features)."""
        offset = (features.detach().mean(dim=-2) - self.centre) / self.spread
        return self.decoder(self.encoder(offset).softmax(dim=-1))

    def forward(self, features: Tensor) -> Tensor:
        """Eq. 15: the mask, (..., channels). It holds 0 and 1, with the sigmoid's gradient."""
        scores = self.scores(features)
        scores = SCORE_SPREAD * nn.functional.layer_norm(scores, scores.shape[-1:], eps=1e-12)
        if not self.n_closed:
            return 1 + 0 * scores
        lowest = scores.detach().topk(self.n_closed + 1, largest=False).values
        soft = torch.sigmoid(SHARPNESS * (scores - lowest[..., -2:].mean(dim=-1, keepdim=True)))
        return (soft >= 0.5) + (soft - soft.detach())


def masked(features: Tensor, mask: Tensor) -> Tensor:
    """Eq. 16. A channel is one map of a convolution, and so a run of neighbouring features."""
    by_channel = features.unflatten(-1, (mask.shape[-1], -1))
    return (by_channel * mask[..., None, :, None]).flatten(-2)
