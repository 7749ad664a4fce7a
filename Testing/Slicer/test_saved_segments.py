"""A result from the command line keeps its origin while it is corrected and saved in Slicer."""

import numpy as np
import slicer
from Support.phantoms import CARD, phantom, reoriented

from ShuffleMixerCore.files.segment_files import read_segments
from ShuffleMixerCore.files.segment_origin import origin_tags
from ShuffleMixerCore.files.segments import SegmentSet
from ShuffleMixerCore.files.writing import write_labels
from ShuffleMixerCore.reporting.measuring import measure


def test_a_saved_file_tells_what_was_edited_renamed_or_deleted(tmp_path):
    scan, labels = (reoriented(each, (0, 1, 2), (True, False, False)) for each in phantom())
    made = SegmentSet(SegmentSet.of_label_map(labels, CARD).segments, confidence={"bright ball": 0.9})
    write_labels(labels, CARD.labels, tmp_path / "made.seg.nrrd", tags=origin_tags(made, CARD))
    node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationNode")
    storage = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationStorageNode")
    storage.SetFileName(str(tmp_path / "made.seg.nrrd"))
    assert storage.ReadData(node)

    def saved():
        storage.SetFileName(str(tmp_path / "saved.seg.nrrd"))
        assert storage.WriteData(node)
        return measure(scan, read_segments(tmp_path / "saved.seg.nrrd", scan))

    assert [(each.edited, each.confidence) for each in saved().structures] == [(False, 0.9), (False, None)]
    assert np.isclose(saved().structures[0].volume_ml, made.segments[0].mask.volume_ml)
    node.GetSegmentation().GetSegment("Segment_1").SetName("mine")
    node.GetSegmentation().RemoveSegment("Segment_4")
    node.GetSegmentation().AddEmptySegment("new", "new")
    assert [(each.name, each.edited, each.confidence) for each in saved().structures] == [
        ("mine", True, None),
        ("new", True, None),
    ]
    assert saved().warnings == ("Found by the model and deleted since: 1 of its segments.",)
