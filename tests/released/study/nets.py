"""A model of a few hundred weights, for both engines. It is smooth, so that rounding does not grow in training."""


def build(classes, channels, image_size, engine):
    if engine == "torch":
        from torch import nn

        return nn.Sequential(
            nn.Conv2d(channels, 4, 3, bias=False),
            nn.BatchNorm2d(4),
            nn.Tanh(),
            nn.AvgPool2d(2),
            nn.Flatten(),
            nn.Linear(4 * ((image_size - 2) // 2) ** 2, classes),
        )

    from mxnet.gluon import nn

    net = nn.HybridSequential()
    net.add(nn.Conv2D(4, 3, use_bias=False), nn.BatchNorm(), nn.Activation("tanh"), nn.AvgPool2D(2), nn.Dense(classes))
    return net
