"""Additions to the paper that help GNNM-VQA learn from few videos. None has a weight to train."""

import torch
from torch import Tensor, nn


class Standardizer(nn.Module):
    """Centres and scales each feature as on the training videos, so that what they share does not drown the rest."""

    def __init__(self, width: int):
        super().__init__()
        self.mean, self.std = nn.Buffer(torch.zeros(width)), nn.Buffer(torch.ones(width))

    def fit(self, features: Tensor) -> None:
        std, mean = torch.std_mean(features.flatten(0, -2).float(), dim=0, correction=0)
        self.mean.copy_(mean)
        self.std.copy_(std.clamp(min=0.1 * float(std.mean()) or 1.0))  # a still feature must not blow up later

    def forward(self, features: Tensor) -> Tensor:
        return (features - self.mean.to(features.dtype)).div_(self.std.to(features.dtype))


def shift_scenes(appearance: Tensor, spread: float) -> Tensor:
    """Move each video's mean a random way toward another's, or away from it. What changes within the video stays."""
    means = appearance.mean(dim=(1, 2), keepdim=True)
    return appearance + spread * torch.randn_like(means[..., :1]) * (means.roll(1, dims=0) - means)
