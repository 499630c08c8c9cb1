"""The 3D ResNeXt-101 of Hara et al. (CVPR 2018), named so that their Kinetics weight file loads as it is."""

from pathlib import Path

import torch
from torch import nn

from mmft_hf.acceleration.frozen import fold_norm
from mmft_hf.media.weight_files import UNREADABLE, read_weights

CLIP_LENGTH, FRAME_SIDE = 16, 112


class Bottleneck(nn.Module):
    def __init__(self, in_channels: int, width: int, stride: int) -> None:
        super().__init__()
        self.conv1, self.bn1 = nn.Conv3d(in_channels, width, 1, bias=False), nn.BatchNorm3d(width)
        self.conv2, self.bn2 = nn.Conv3d(width, width, 3, stride, 1, groups=32, bias=False), nn.BatchNorm3d(width)
        self.conv3, self.bn3 = nn.Conv3d(width, 2 * width, 1, bias=False), nn.BatchNorm3d(2 * width)
        self.downsample = nn.Sequential()
        if in_channels != 2 * width:
            self.downsample.extend(
                [nn.Conv3d(in_channels, 2 * width, 1, stride, bias=False), nn.BatchNorm3d(2 * width)]
            )

    def forward(self, states: torch.Tensor) -> torch.Tensor:
        branch = self.bn1(self.conv1(states)).relu_()
        branch = self.bn2(self.conv2(branch)).relu_()
        return self.bn3(self.conv3(branch)).add_(self.downsample(states)).relu_()


def _stage(in_channels: int, width: int, depth: int, stride: int) -> nn.Sequential:
    return nn.Sequential(
        Bottleneck(in_channels, width, stride), *(Bottleneck(2 * width, width, 1) for _ in range(depth - 1))
    )


class ResNeXt101(nn.Module):
    """From clips of raw pixel values, (batch, 3, 16, 112, 112), to pooled features, (batch, 2048)."""

    def __init__(self) -> None:
        super().__init__()
        self.conv1, self.bn1 = nn.Conv3d(3, 64, 7, (1, 2, 2), 3, bias=False), nn.BatchNorm3d(64)
        self.layer1 = _stage(64, 128, depth=3, stride=1)
        self.layer2 = _stage(256, 256, depth=4, stride=2)
        self.layer3 = _stage(512, 512, depth=23, stride=2)
        self.layer4 = _stage(1024, 1024, depth=3, stride=2)

    def forward(self, clips: torch.Tensor) -> torch.Tensor:
        states = nn.functional.max_pool3d(self.bn1(self.conv1(clips)).relu_(), 3, stride=2, padding=1)
        return self.layer4(self.layer3(self.layer2(self.layer1(states)))).float().mean((2, 3, 4))


def load_resnext(file: Path) -> ResNeXt101:
    """Read `resnext-101-kinetics.pth`, tensors only, and fold its batch norms away."""
    with torch.device("meta"):
        model = ResNeXt101().eval()
    try:
        weights = {name.removeprefix("module."): value for name, value in read_weights(file).items()}
        model.load_state_dict({name: value for name, value in weights.items() if name[:3] != "fc."}, assign=True)
    except UNREADABLE as error:
        raise ValueError(f"{file} does not hold the weights of a 3D ResNeXt-101, as plain tensors.") from error
    for module in list(model.modules()):
        for pair in (("conv1", "bn1"), ("conv2", "bn2"), ("conv3", "bn3"), ("0", "1")):
            fold_norm(module, *pair)
    return model
