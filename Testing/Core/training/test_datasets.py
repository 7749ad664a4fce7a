import os
from dataclasses import replace

import nibabel
import numpy as np
import pytest
import slicerio
from Support.phantoms import AXIS_ORDERS, CARD, decathlon, phantom, reoriented, save, save_json

from ShuffleMixerCore.commands.demo import example_scan
from ShuffleMixerCore.imaging.volume import Volume
from ShuffleMixerCore.models.card import Code, Label, Region, Terminology, read_card
from ShuffleMixerCore.models.library import find_model
from ShuffleMixerCore.runtime.errors import InputError
from ShuffleMixerCore.runtime.progress import SILENT
from ShuffleMixerCore.training.data.binding import bind
from ShuffleMixerCore.training.data.discovery import find_dataset
from ShuffleMixerCore.training.data.loading import FaultsError, load_case
from ShuffleMixerCore.training.data.splitting import split_cases
from ShuffleMixerCore.training.data.survey import survey

SCAN, TRUTH = phantom()


def test_the_decathlons_4d_tumor_files_bind_to_the_built_in_model_by_name(tmp_path):
    stack = np.stack([SCAN.voxels + 2000 * n for n in range(4)], axis=-1)
    nibabel.save(nibabel.Nifti1Image(stack, SCAN.affine), tmp_path / "a.nii.gz")
    save(replace(TRUTH, voxels=np.minimum(TRUTH.voxels, 3)), tmp_path / "b.nii.gz")
    description = {
        "modality": {"0": "FLAIR", "1": "T1w", "2": "t1gd", "3": "T2w"},
        "labels": {"0": "background", "1": "edema", "2": "non-enhancing tumor", "3": "enhancing tumour"},
        "training": [{"image": "./a.nii.gz", "label": "./b.nii.gz"}],
    }
    dataset = find_dataset(save_json(description, tmp_path / "dataset.json").parent)
    volumes, labels = bind(dataset, read_card(find_model("brain-tumor"))).load(dataset.cases[0])
    assert {name: v.voxels.min() for name, v in volumes.items()} == {
        "flair": -1000,
        "t1": 1000,
        "t1ce": 3000,
        "t2": 5000,
    }
    assert np.array_equal(labels, np.where(TRUTH.voxels == 1, 2, TRUTH.voxels))


def test_nnunet_raw_data_gives_channels_regions_and_its_first_fold(tmp_path):
    for name in ("a_1", "b_2"):
        save(SCAN, tmp_path / f"imagesTr/{name}_0000.nrrd")
        for path in (f"imagesTr/{name}_0001", f"labelsTr/{name}"):
            save(TRUTH, tmp_path / f"{path}.nrrd")
    labels = {"background": 0, "organ": [1, 4], "tumor": 4}
    save_json(
        {"channel_names": {"1": "ADC", "0": "T2"}, "labels": labels, "file_ending": ".nrrd"},
        tmp_path / "dataset.json",
    )
    save_json([{"train": ["b_2"], "val": ["a_1"]}], tmp_path / "splits_final.json")
    dataset = find_dataset(tmp_path)
    assert list(load_case(dataset.cases[0], dataset).volumes) == ["t2", "adc"]
    assert [label.value for label in dataset.labels] == [1, 4]
    assert dataset.regions == (Region("organ", (1, 4)), Region("tumor", (4,)))
    assert split_cases(dataset) == (("b_2",), ("a_1",))


@pytest.mark.parametrize(
    ("sequences", "enhancing"), [(("t1", "t1ce", "t2", "flair"), 4), (("t1n", "t1c", "t2w", "t2f"), 3)]
)
def test_brats_folders_of_either_edition_are_found_in_their_groups(tmp_path, sequences, enhancing):
    for folder in ("train/HGG/a", "train/LGG/b", "validation/c"):
        for name in (*sequences, "seg"):
            save(TRUTH, tmp_path / folder / f"x-{name}.nii.gz")
    (tmp_path / "train" / "survival.csv").write_text("id,days\n")
    dataset = find_dataset(tmp_path)
    assert split_cases(dataset) == (("a", "b"), ("c",))
    assert [path.name for path in dataset.cases[0].images] == [f"x-{name}.nii.gz" for name in sequences]
    assert dataset.regions[1] == Region("tumor core", (1, enhancing))


def test_btcv_folders_pair_by_number_and_name_what_has_no_partner(tmp_path):
    for name in ("img/img0001", "img/img0002", "img/img0003", "label/label0002", "label/label0003"):
        save(TRUTH, tmp_path / "Training" / f"{name}.nii.gz")
    dataset = find_dataset(tmp_path)
    assert [(case.name, case.label.name) for case in dataset.cases] == [
        (f"img000{n}", f"label000{n}.nii.gz") for n in (2, 3)
    ]
    assert ["img0001.nii.gz has no label" in fault for fault in dataset.faults] == [True]


@pytest.mark.parametrize(
    "text",
    [
        "case,image,label,split\nä,i/a b.nii,l/a.nii,train\nb,i/b.nii,l/b.nii,val\n",
        "\ufeffCase ID;Image path;Label path;Split\r\nä;i\\a b.nii;l\\a.nii;Training\r\n"
        "b;i\\b.nii;l\\b.nii;Validation\r\n;;;\r\n",
        "sep=;\nMy cases;;\n\nsplit;mask;age;case;image;\n"
        'VAL ; l/b.nii;7,5;b;"i/b.nii";\n;l/a.nii;;ä;i/a b.nii\n',
        "case\timage\tlabel\tsplit\nä\ti/a b.nii\tl/a.nii\nb\ti/b.nii\tl/b.nii\tval\nc\ti/c.nii\t\ttest",
    ],
)
def test_a_table_reads_the_same_however_a_spreadsheet_saved_it(tmp_path, text):
    (tmp_path / "cases.csv").write_bytes(text.encode())
    dataset = find_dataset(tmp_path / "cases.csv")
    assert [(case.name, *case.images, case.label) for case in dataset.cases] == [
        ("b", tmp_path / "i/b.nii", tmp_path / "l/b.nii"),
        ("ä", tmp_path / "i/a b.nii", tmp_path / "l/a.nii"),
    ]
    assert (split_cases(dataset), dataset.faults) == ((("ä",), ("b",)), ())


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("image,label\nä.nii,b.nii".encode("cp1252"), "CSV UTF-8"),
        ("image,label\na.nii,b.nii".encode("utf-16"), "CSV UTF-8"),
        (b"image,label,label_rater2\na.nii,b.nii,c.nii", "more than one label column"),
        (b"a.nii,b.nii", "no label column"),
        (b"image,label\na.nii,", "Line 2 .* lacks"),
        (b"image,label,split\na.nii,b.nii,fold1", "Line 2 .* 'fold1'"),
        (b"image,label\na.nii,b,c.nii", "Line 2 .* more cells"),
    ],
)
def test_a_table_that_cannot_be_read_names_the_cause(tmp_path, content, cause):
    (tmp_path / "cases.csv").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        survey([find_dataset(tmp_path / "cases.csv")], SILENT)


def coded(value, name, code):
    return Label(
        value, name, (9, 9, 9), Terminology(Code("123037004", "Anatomical Structure"), Code(code, name))
    )


def test_slicer_segments_match_by_name_or_code_whatever_their_numbers_and_grids(tmp_path):
    swapped = replace(TRUTH, voxels=np.array([0, 2, 0, 0, 1], np.uint8)[TRUTH.voxels])
    cropped = TRUTH.affine.copy()
    cropped[:3, 3] += TRUTH.spacing * 2
    files = {
        "a": (TRUTH, [coded(1, "bright ball", "10200004"), coded(4, "dim ball", "85756007")]),
        "b": (
            reoriented(swapped, *AXIS_ORDERS[17]),
            [coded(1, "Ball_Dim", "85756007"), coded(2, "hell", "10200004")],
        ),
        "c": (Volume(TRUTH.voxels[2:, 2:, 2:], cropped), CARD.labels),
    }
    for name, (labels, segments) in files.items():
        save(SCAN, tmp_path / f"{name}.nrrd")
        save(labels, tmp_path / f"{name}_segmentation.seg.nrrd", segments)
    dataset = find_dataset(tmp_path)
    assert [label.name for label in dataset.labels] == ["bright ball", "dim ball"]
    assert [np.array_equal(bind(dataset, CARD).load(case)[1], TRUTH.voxels) for case in dataset.cases] == [
        True
    ] * 3


def test_segments_with_slicers_default_names_are_refused(tmp_path):
    save(SCAN, tmp_path / "anna" / "5 Abdomen.nrrd")
    save(
        TRUTH,
        tmp_path / "anna" / "Segmentation.seg.nrrd",
        [coded(n, f"Segment_{n}", "85756007") for n in (1, 4)],
    )
    with pytest.raises(InputError, match="'Segment_1' has only a number"):
        survey([find_dataset(tmp_path)], SILENT)


def test_overlapping_segments_saved_by_slicer_itself_are_all_read(tmp_path):
    path = example_scan().with_name("SegmentationOverlapping.seg.nrrd")
    (tmp_path / "cases.csv").write_text(f"image,label\n{example_scan()},{path}")
    dataset, expected = find_dataset(tmp_path / "cases.csv"), slicerio.read_segmentation(str(path))
    labels, values = (
        load_case(dataset.cases[0], dataset).labels.voxels,
        {x.name: x.value for x in dataset.labels},
    )
    assert set(values) == {segment["name"] for segment in expected["segments"]}
    for segment in expected["segments"]:
        ours = labels == values[segment["name"]]
        assert ours.any()
        assert (expected["voxels"][segment["layer"]][ours] == segment["labelValue"]).all()
    assert np.array_equal(labels != 0, expected["voxels"].any(axis=0))


def test_every_fault_of_every_case_is_listed_at_once(tmp_path):
    decathlon(tmp_path, 5, 1)
    far = TRUTH.affine.copy()
    far[2, 3] = 900
    (tmp_path / "imagesTr/case0.nii.gz").unlink()
    (tmp_path / "labelsTr/case0.nii.gz").unlink()
    save(replace(TRUTH, affine=far), tmp_path / "labelsTr/case1.nii.gz")
    save(replace(TRUTH, voxels=TRUTH.voxels * 7), tmp_path / "labelsTr/case2.nii.gz")
    save(replace(SCAN, voxels=SCAN.voxels * np.nan), tmp_path / "imagesTr/case2.nii.gz")
    save(replace(TRUTH, voxels=TRUTH.voxels / 3), tmp_path / "labelsTr/case3.nii.gz")
    save(phantom(4)[0], tmp_path / "imagesTr/case5.nii.gz")
    with pytest.raises(FaultsError) as refusal:
        survey([find_dataset(tmp_path)], SILENT)
    expected = [
        f"imagesTr{os.sep}case0.nii.gz: No such file",
        f"labelsTr{os.sep}case0.nii.gz: No such file",
        "case1.nii.gz does not overlap",
        "case2.nii.gz has NaN",
        "case2.nii.gz holds the stray value 7, 28",
        "case3.nii.gz holds NaN, fractions",
        "case5 is in both splits",
    ]
    assert [part in fault for part, fault in zip(expected, refusal.value.faults, strict=True)] == [True] * 7


def test_without_a_validation_list_a_fifth_is_held_out_whatever_the_order(tmp_path):
    dataset = find_dataset(decathlon(tmp_path, 10, 0))
    training, validation = split_cases(dataset)
    assert (len(training), len(validation), len({*training, *validation})) == (8, 2, 10)
    assert set(split_cases(replace(dataset, cases=dataset.cases[::-1]))[1]) == set(validation)
