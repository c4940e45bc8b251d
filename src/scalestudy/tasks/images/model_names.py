"""The model names of each engine, known without importing it."""

from dataclasses import dataclass

from scalestudy.core.engines import MXNET, TORCH


@dataclass(frozen=True)
class ModelInput:
    """The input that a model was designed for. Synthetic data takes this shape."""

    image_size: int = 224
    classes: int = 1000
    channels: int = 3
    any_channels: bool = False  # If not, grey images are repeated to fill its channels.


def _family(pattern: str, variants: str) -> list[str]:
    """The names that the pattern gives with each of the variants, which spaces separate."""
    return [pattern.format(variant) for variant in variants.split()]


_GLUONCV_IMAGENET = [
    *("alexnet", "darknet53", "dla34", "googlenet", "resnet50", "resnet152"),
    *_family("densenet{}", "121 161 169 201"),
    *_family("hrnet_w{}_c", "18 18_small_v1 18_small_v2 30 32 40 44 48 64"),
    *_family("mobilenet{}", "0.25 0.5 0.75 1.0 v2_0.25 v2_0.5 v2_0.75 v2_1.0 v3_large v3_small"),
    *_family("nasnet_{}", "4_1056 5_1538 7_1920"),
    *_family("residualattentionnet{}", "56 92 128 164 200 236 452"),
    *_family("resnest{}", "14 26 50 101 200 269"),
    *_family("resnet18_{}", "v1 v2 v1b v1b_0.89"),
    *_family("resnet34_{}", "v1 v2 v1b"),
    *_family("resnet50_{}", "v1 v2 v1b v1c v1d v1e v1s v1b_gn v1d_0.11 v1d_0.37 v1d_0.48 v1d_0.86"),
    *_family("resnet101_{}", "v1 v2 v1b v1c v1d v1e v1s v1b_gn v1d_0.73 v1d_0.76"),
    *_family("resnet152_{}", "v1 v2 v1b v1c v1d v1e v1s"),
    *_family("resnext{}", "50_32x4d 101_32x4d 101_64x4d 101e_64x4d"),
    *_family("se_resnet{}_v1", "18 34 50 101 152"),
    *_family("se_resnet{}_v2", "18 34 50 101 152"),
    *_family("se_resnext{}", "50_32x4d 101_32x4d 101_64x4d 101e_64x4d"),
    *_family("senet_{}", "154 154e"),
    *_family("shufflenet_{}", "v1 v2"),
    *_family("squeezenet{}", "1.0 1.1"),
    *_family("vgg{}", "11 13 16 19 11_bn 13_bn 16_bn 19_bn"),
]
_GLUONCV_CIFAR = [
    "resnet20",
    *_family("cifar_resnet{}", "20_v1 56_v1 110_v1 20_v2 56_v2 110_v2"),
    *_family("cifar_residualattentionnet{}", "56 92 452"),
    *_family("cifar_resnext29_{}", "16x64d 32x4d"),
    *_family("cifar_wideresnet{}", "16_10 28_10 40_8"),
]

_TORCHVISION = [
    *("alexnet", "googlenet", "maxvit_t", "wide_resnet50_2", "wide_resnet101_2", "efficientnet_b0"),
    *_family("convnext_{}", "tiny small base large"),
    *_family("densenet{}", "121 161 169 201"),
    *_family("mnasnet{}", "0_5 0_75 1_0 1_3"),
    *_family("mobilenet_{}", "v2 v3_large v3_small"),
    *_family("regnet_x_{}", "400mf 800mf 1_6gf 3_2gf 8gf 16gf 32gf"),
    *_family("regnet_y_{}", "400mf 800mf 1_6gf 3_2gf 8gf 16gf 32gf 128gf"),
    *_family("resnet{}", "18 34 50 101 152"),
    *_family("resnext{}", "50_32x4d 101_32x8d 101_64x4d"),
    *_family("shufflenet_v2_x{}", "0_5 1_0 1_5 2_0"),
    *_family("squeezenet{}", "1_0 1_1"),
    *_family("swin_{}", "t s b"),
    *_family("vgg{}", "11 13 16 19 11_bn 13_bn 16_bn 19_bn"),
    *_family("vit_{}", "b_16 b_32 l_16 l_32 h_14"),
]
_TORCHVISION_SIZES = {
    **dict(zip(_family("efficientnet_b{}", "1 2 3 4 5 6 7"), (240, 288, 300, 380, 456, 528, 600), strict=True)),
    **dict(zip(_family("efficientnet_v2_{}", "s m l"), (384, 480, 480), strict=True)),
    **dict.fromkeys(_family("swin_v2_{}", "t s b"), 256),
    **dict.fromkeys(["inceptionv3", "inception_v3"], 299),
}
_LENETS = dict.fromkeys(["lenet", "lenet_smooth", "lenet_smooth_bn"], ModelInput(28, 10, channels=1, any_channels=True))

MODELS = {
    MXNET.name: {
        **_LENETS,
        **dict.fromkeys(_GLUONCV_IMAGENET, ModelInput()),
        **dict.fromkeys(_GLUONCV_CIFAR, ModelInput(32, classes=10)),
        **dict.fromkeys(["inceptionv3", "xception", "xception71"], ModelInput(299)),
        "nasnet_6_4032": ModelInput(331),
    },
    TORCH.name: {
        **_LENETS,
        **dict.fromkeys(_TORCHVISION, ModelInput()),
        **{name: ModelInput(size) for name, size in _TORCHVISION_SIZES.items()},
        "resnet20": ModelInput(32, classes=10),
    },
}
