import json

import pytest
import SimpleITK as sitk

from ShuffleMixerCore import InputError, ShuffleMixerWarning, measure, segment

pytestmark = pytest.mark.filterwarnings("ignore::ShuffleMixerCore.ShuffleMixerWarning")


def test_a_result_its_image_and_its_file_are_measured_as_the_command_does(
    cli, ball_model, scan_file, image, tmp_path
):
    result = segment(scan_file, ball_model)
    result.save(labels := tmp_path / "a.seg.nrrd")
    cli(
        "measure", scan_file, "--labels", labels, "--model", ball_model, "--output", tmp_path / "command.json"
    )
    measured = measure(scan_file, result)
    measured.save(tmp_path / "python.json")
    assert (tmp_path / "python.json").read_text() == (tmp_path / "command.json").read_text()
    assert [*measured.structures.values()] == json.loads((tmp_path / "python.json").read_text())["structures"]
    assert measured.structures["dim ball"]["confidence"] == result.confidence["dim ball"]
    of_images = measure(image, result.labels, model=ball_model, lesions=["dim ball"]).structures["dim ball"]
    assert of_images["volume_ml"] == pytest.approx(result.volumes_ml["dim ball"])
    assert (of_images["confidence"], of_images["kind"]) == (None, "lesion")


def test_a_warning_is_issued_and_mistakes_are_refused(image, tmp_path):
    with pytest.warns(ShuffleMixerWarning, match="At the scan's edge"):
        body = measure(image, image > -500)
    with pytest.raises(InputError, match="is not DICOM"):
        body.save(tmp_path / "a.seg.dcm")
    with pytest.raises(InputError, match="is an array"):
        measure(image, sitk.GetArrayFromImage(image))
    assert list(measure(image, image > -500, names={1: "body"}).structures) == ["body"]
    with pytest.raises(InputError, match="from label values to names"):
        measure(image, image > 0, names={"body": 1})
    with pytest.raises(InputError, match="a list of names"):
        measure(image, image > 0, lesions="label 1")
