"""ResNets in plain PyTorch, with the names that timm gives their tensors."""

from torch import nn


def _conv(inputs, filters, kernel, stride=1, groups=1):
    return nn.Conv2d(inputs, filters, kernel, stride, kernel // 2, groups=groups, bias=False)


class Residual(nn.Module):
    def __init__(self, convs, stride, pools):
        super().__init__()
        self.count, self.outputs = len(convs), convs[-1].out_channels
        for number, conv in enumerate(convs, 1):
            self.add_module(f"conv{number}", conv)
            self.add_module(f"bn{number}", nn.BatchNorm2d(conv.out_channels))
        inputs, self.downsample = convs[0].in_channels, nn.Identity()
        if stride > 1 or inputs != self.outputs:
            self.downsample = nn.Sequential(
                *[nn.AvgPool2d(stride, ceil_mode=True, count_include_pad=False)] * pools,
                _conv(inputs, self.outputs, 1, 1 if pools else stride),
                nn.BatchNorm2d(self.outputs),
            )

    def forward(self, x):
        y = x
        for number in range(1, self.count + 1):
            y = getattr(self, f"conv{number}")(y.relu() if number > 1 else y)
            y = getattr(self, f"bn{number}")(y)
        return (y + self.downsample(x)).relu()


class ResNet(nn.Module):
    """With `groups` its blocks are bottlenecks. `is_d` has a deep stem, and pools in shortcuts."""

    def __init__(self, layers, channels, classes, groups=0, base_width=64, is_d=False):
        super().__init__()
        self.conv1, self.bn1, inputs = _conv(3, 64, 7, 2), nn.BatchNorm2d(64), 64
        if is_d:
            self.conv1 = nn.Sequential(
                *(_conv(3, 32, 3, 2), nn.BatchNorm2d(32), nn.ReLU()),
                *(_conv(32, 32, 3), nn.BatchNorm2d(32), nn.ReLU()),
                _conv(32, 64, 3),
            )
        for stage, (depth, width) in enumerate(zip(layers, channels, strict=True), 1):
            blocks = nn.Sequential()
            for index in range(depth):
                stride, inner = 1 + (stage > 1 and not index), width * base_width // 64 * groups
                if groups:
                    middle = _conv(inner, inner, 3, stride, groups)
                    convs = _conv(inputs, inner, 1), middle, _conv(inner, 4 * width, 1)
                else:
                    convs = _conv(inputs, width, 3, stride), _conv(width, width, 3)
                inputs = blocks.append(Residual(convs, stride, is_d))[-1].outputs
            self.add_module(f"layer{stage}", blocks)
        self.fc = nn.Linear(inputs, classes)

    def forward(self, x):
        x = nn.functional.max_pool2d(self.bn1(self.conv1(x)).relu(), 3, 2, 1)
        x = self.layer4(self.layer3(self.layer2(self.layer1(x))))
        return self.fc(x.mean((2, 3)))
