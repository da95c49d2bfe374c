"""What translation is held against: the usual CycleGAN generator."""

import torch
from torch import Tensor, nn
from torch.utils.flop_counter import FlopCounterMode

FILTERS, BLOCKS = 64, 9


class Residual(nn.Sequential):
    def forward(self, features: Tensor) -> Tensor:
        return features + super().forward(features)


def resnet9() -> nn.Module:
    """The generator of Zhu et al., 2017, for one channel."""

    def normalised(convolution: nn.Module) -> list[nn.Module]:
        return [convolution, nn.InstanceNorm2d(convolution.out_channels), nn.ReLU(inplace=True)]

    def reflecting(inputs: int, outputs: int, kernel: int) -> nn.Conv2d:
        return nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, padding_mode="reflect")

    widest = 4 * FILTERS
    layers = normalised(reflecting(1, FILTERS, 7))
    for width in (FILTERS, 2 * FILTERS):
        layers += normalised(nn.Conv2d(width, 2 * width, 3, stride=2, padding=1))
    for _ in range(BLOCKS):
        first, second = (normalised(reflecting(widest, widest, 3)) for _ in range(2))
        layers.append(Residual(*first, *second[:-1]))
    for width in (widest, 2 * FILTERS):
        layers += normalised(nn.ConvTranspose2d(width, width // 2, 3, 2, 1, output_padding=1))
    return nn.Sequential(*layers, reflecting(FILTERS, 1, 7), nn.Tanh()).eval()


def gigaflop(network: nn.Module, inputs: Tensor) -> float:
    with torch.no_grad(), FlopCounterMode(display=False) as counter:
        network(inputs)
    return counter.get_total_flops() / 1e9
