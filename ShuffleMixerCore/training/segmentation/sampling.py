"""The patches of a segmentation model."""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from ShuffleMixerCore.imaging.tensors import to_device
from ShuffleMixerCore.training.augmentation.intensity import clipped, vary_intensity
from ShuffleMixerCore.training.augmentation.lesions import faded
from ShuffleMixerCore.training.augmentation.organ_lesions import with_lesions
from ShuffleMixerCore.training.augmentation.spatial import beyond_slab, deformed_patch
from ShuffleMixerCore.training.data.cached_case import CachedCase
from ShuffleMixerCore.training.sampling import Sampler
from ShuffleMixerCore.training.segmentation.loss import IGNORED


class LabelSampler(Sampler):
    """Batches of images (B, channel, X, Y, Z) and classes (B, X, Y, Z).

    If any case has partial labels, the truth is bool (B, class, X, Y, Z): the classes that a voxel may have.
    """

    @cached_property
    def _is_partial(self) -> bool:
        return any(case.candidates is not None for case in self.cases)

    def patch(self, case: CachedCase, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
        augmentation = self.plan.augmentation
        continued = augmentation.continue_scan and rng.random() < 0.7
        center = self._center(case, continued, rng)
        image, classes, outside = deformed_patch(case, center, self.plan, self.torch_device, rng)
        empty = outside[0] | outside[1]
        if continued:
            # Users' scans reach further up and down. The end slices are repeated there, so that the network
            # cannot locate organs by the scan's edge. An organ's class in the repeated slices is unknown.
            classes = classes.masked_fill(outside[2] & (classes > 0), IGNORED)
        else:
            empty |= outside[2]
        if augmentation.slab and rng.random() < augmentation.slab:
            empty |= to_device(beyond_slab(self.plan.model, rng), self.torch_device)
        image, classes = image.masked_fill(empty, 0), classes.masked_fill(empty, 0)
        candidates = None
        if self._is_partial:
            candidates, classes = self._candidates(case, classes)
        if augmentation.mirror and rng.random() < 0.5:
            partners = to_device(np.array(self.plan.model.mirrored_classes(), np.int64), self.torch_device)
            image, classes = (
                image.flip(1),
                torch.where(classes == IGNORED, IGNORED, partners[classes]).flip(0),
            )
            candidates = None if candidates is None else candidates[partners].flip(1)
        if augmentation.fading and rng.random() < 0.5:
            image = faded(image, classes, len(self.plan.model.labels), augmentation.fading, rng)
        if augmentation.lesions and rng.random() < augmentation.lesions:
            image = with_lesions(image, classes, self.plan.model, rng)
        image = vary_intensity(image, classes, self.plan, rng)
        if augmentation.clipping and rng.random() < augmentation.clipping:
            image = clipped(image, self.plan.model, rng).masked_fill(empty, 0)
        return image, classes if candidates is None else candidates

    def _candidates(self, case: CachedCase, classes: Tensor) -> tuple[Tensor, Tensor]:
        """Each voxel's candidates (class, X, Y, Z), and the first of them, which augmentation goes by."""
        count, own = self.plan.model.output_count(), case.candidates
        # IGNORED is -1, and so takes the last row.
        rows = np.vstack([np.eye(count, dtype=bool) if own is None else own, np.ones(count, bool)])
        first = to_device(rows.argmax(axis=1), self.torch_device)
        return to_device(rows.T, self.torch_device)[:, classes], first[classes]

    def _center(self, case: CachedCase, continued: bool, rng: np.random.Generator) -> np.ndarray:
        """A voxel position that keeps the patch mostly inside the scan, as it is at inference."""
        patch_size, points = np.array(self.plan.model.patch_size), case.points
        middle = (np.array(case.classes.shape) - 1) / 2
        reach = np.maximum(middle - (patch_size - 1) / 2, 0) + patch_size / 8
        reach[2] += patch_size[2] / 2 * continued
        if len(points) and rng.random() < self.plan.optimization.foreground_share:
            point = points[rng.integers(len(points)), rng.integers(points.shape[1])]
            return np.clip(point + rng.uniform(-0.35, 0.35, 3) * patch_size, middle - reach, middle + reach)
        return rng.uniform(middle - reach, middle + reach)
