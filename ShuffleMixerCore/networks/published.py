"""The MONAI networks that only published models use. MONAI is imported only when one is built."""

from dataclasses import dataclass

from torch import nn


@dataclass(frozen=True)
class SwinUnetrConfig:
    feature_size: int

    def __post_init__(self) -> None:
        if self.feature_size < 12 or self.feature_size % 12:
            raise ValueError("feature_size must be a multiple of 12")

    @property
    def stride(self) -> int:
        return 32

    def build(self, inputs: int, outputs: int, window: int) -> nn.Module:
        from monai.networks.nets.swin_unetr import SwinUNETR

        from ShuffleMixerCore.networks.patch_merging import FormerPatchMerging

        if window < 2 * self.stride:  # instance norm needs more than one voxel
            raise ValueError(f"the window of this network must be at least {2 * self.stride}, not {window}")
        return SwinUNETR(
            in_channels=inputs,
            out_channels=outputs,
            feature_size=self.feature_size,
            downsample=FormerPatchMerging,  # type: ignore[arg-type]
        )


@dataclass(frozen=True)
class SegResNetConfig:
    """One entry of `blocks_down` per resolution. The bottom one has none in `blocks_up`."""

    filters: int
    blocks_down: tuple[int, ...]
    blocks_up: tuple[int, ...]

    def __post_init__(self) -> None:
        if self.filters < 8 or self.filters % 8 or len(self.blocks_down) != len(self.blocks_up) + 1:
            raise ValueError("filters must be a multiple of 8, and blocks_up one entry short of blocks_down")

    @property
    def stride(self) -> int:
        return 2 ** len(self.blocks_up)

    def build(self, inputs: int, outputs: int, window: int) -> nn.Module:
        from monai.networks.nets.segresnet import SegResNet

        return SegResNet(
            3, self.filters, inputs, outputs, blocks_down=self.blocks_down, blocks_up=self.blocks_up
        )


@dataclass(frozen=True)
class ResidualUNetConfig:
    """With batch norm, and one entry of `channels` per resolution."""

    channels: tuple[int, ...]
    residual_units: int

    def __post_init__(self) -> None:
        if len(self.channels) < 2 or min(*self.channels, self.residual_units) < 1:
            raise ValueError("channels needs at least two entries, and every size must be at least 1")

    @property
    def stride(self) -> int:
        return 2 ** (len(self.channels) - 1)

    def build(self, inputs: int, outputs: int, window: int) -> nn.Module:
        from monai.networks.nets.unet import UNet

        strides = [2] * (len(self.channels) - 1)
        return UNet(
            3, inputs, outputs, self.channels, strides, num_res_units=self.residual_units, norm="batch"
        )
