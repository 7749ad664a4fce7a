"""The pages are rendered and read back by PDFium, which Chrome shows them with."""

from dataclasses import replace

import numpy as np
import pypdfium2
import pytest
from Support.heads import made_up_head
from Support.shapes import ellipsoid, grid, positions, segments_on

from ShuffleMixerCore.files.reading import read_volume
from ShuffleMixerCore.files.segments import SegmentSet
from ShuffleMixerCore.imaging.masks import Mask
from ShuffleMixerCore.models.card import read_card
from ShuffleMixerCore.models.library import CATALOG
from ShuffleMixerCore.reporting.export import write_report
from ShuffleMixerCore.reporting.measuring import measure
from ShuffleMixerCore.reporting.pdf import fonts
from ShuffleMixerCore.reporting.pdf.pictures import (
    Field,
    Outline,
    fullest_point,
    intensity_window,
    slice_picture,
)
from ShuffleMixerCore.reporting.report import Report

SCAN = grid((2, 2, 2), extent_mm=100)
BALL = ellipsoid(SCAN, (20, 20, 20))


@pytest.fixture
def pages(tmp_path):
    """Writes the PDF, checks that all text is within the margins, and returns each page's text."""

    def write(segments):
        write_report(Report(SCAN, segments, measure(SCAN, segments)), [tmp_path / "report.pdf"])
        texts = []
        with pypdfium2.PdfDocument(tmp_path / "report.pdf") as pdf:
            for page in pdf:
                ink = page.render(grayscale=True).to_numpy().squeeze() < 250
                assert ink.any()
                assert not ink[:, :35].any()
                assert not ink[:, -35:].any()
                texts.append(" ".join(page.get_textpage().get_text_bounded().split()))
        return texts

    return write


def model_result(model):
    card, labels = read_card(CATALOG / model), np.zeros(SCAN.voxels.shape, np.uint8)
    for index, label in enumerate(card.labels):
        i, j, k = 3 + 9 * np.array(np.unravel_index(index, (5, 5, 5)))
        labels[i : i + 5, j : j + 6, k : k + 7] = label.value
    segments = SegmentSet.of_label_map(SCAN.with_voxels(labels), card, edited=False)
    return replace(segments, confidence={label.name: 0.87 for label in card.labels})


@pytest.mark.parametrize(
    ("model", "count"), [("monai-spleen", 1), ("monai-unetr-btcv", 1), ("monai-whole-body", 2)]
)
def test_1_13_and_104_structures_fit_a_page_or_two_with_the_model_and_its_limits(pages, model, count):
    segments = model_result(model)
    texts = pages(segments)
    assert len(texts) == count
    assert all(
        "Research use only" in text and f"of {count}" in text and "Volume (mL)" in text for text in texts
    )
    text = " ".join(texts)
    assert all(f"{segment.name} 1.68 " in text for segment in segments.segments)
    assert segments.card.provenance.limits in text
    assert "None was edited" in text


def test_an_edited_segment_is_named_and_has_no_confidence(pages):
    segments = model_result("hippocampi")
    left, right = segments.segments
    (text,) = pages(
        replace(
            segments, segments=(left, replace(right, edited=True)), warnings=("<scan> has thick slices.",)
        )
    )
    assert "Drawn or edited by hand: right hippocampus." in text
    assert text.count("0.87") == 1 + str(segments.card.provenance.describe()).count("0.87")
    assert "Before the edits: the scan has thick slices." in text


def test_a_model_that_only_names_the_labels_is_not_given_as_their_author(pages):
    made = model_result("hippocampi")
    named = SegmentSet(tuple(replace(each, edited=None) for each in made.segments), card=made.card)
    assert ["not known to have drawn them" in pages(each)[0] for each in (made, named)] == [False, True]


def test_the_model_is_not_torn_across_two_pages(pages):
    made = model_result("hippocampi")
    first, second = pages(replace(made, warnings=tuple(f"Warning {number}." for number in range(19))))
    assert "both hippocampi" in first
    assert all(words in second for words in ("Model: Hippocampi", "Trained on", "Terms"))


def ct_window(scan, voxels):
    mask = Mask.of(voxels, scan.affine)
    return intensity_window(scan, True, fullest_point([mask]), [mask])


def test_a_ct_gets_the_window_for_where_its_segments_lie():
    head = made_up_head(spacing=(2, 2, 4))
    assert ct_window(head.ct, head.mask.voxels) == (-10, 100)
    body, spine, canal = (ellipsoid(SCAN, (mm, mm, 400)) for mm in (98, 40, 20))
    lung, muscle = (ellipsoid(SCAN, (20, 20, 20), (right, 0, 0)) for right in (-34, 34))
    trunk = SCAN.with_voxels(np.select([lung, canal, spine, body], [-800, 30, 700, 50], -1000))
    assert [ct_window(trunk, each) for each in (lung, muscle, canal)] == [(-1000, 200), *[(-160, 240)] * 2]


def test_a_real_head_ct_gets_the_brain_window_and_no_organ_of_a_trunk_does(real_data):
    head = read_volume(real_data / "formats" / "head-ct-tilted")
    for center in ((30, 0, 57), (-50, 0, 57), (0, -30, 30)):
        assert intensity_window(head, True, center, []) == (-10, 100)
    ct, organs = (
        read_volume(real_data / "btcv" / each / "btcv0001.nii.gz") for each in ("imagesTr", "labelsTr")
    )
    assert {ct_window(ct, organs.voxels == value) for value in range(1, 14)} == {(-125, 240)}


def test_a_segment_that_was_deleted_is_named(pages):
    segments = model_result("hippocampi")
    (text,) = pages(replace(segments, segments=segments.segments[:1]))
    assert "and deleted since: right hippocampus." in text


def test_many_lesions_are_summed_up_after_the_largest(pages):
    voxels = BALL.copy()
    voxels[2:40:2, 2, 2:4] = voxels[2:8:2, 8, 8] = True
    (text,) = pages(segments_on(SCAN, {"metastases": voxels}))
    assert all(words in text for words in ("20 lesions", "lesion 10 ", "10 smaller lesions 0.16", "3 specks"))


def test_long_names_markup_and_other_scripts_stay_text(pages):
    names = [
        "a very long name " * 300,
        "x" * 150,
        "**bold** <b>{nb}</b> $x$",
        "Печень ήπαρ",
        "كبد",
        "tab\there\x01\x01",
    ]
    text = " ".join(pages(segments_on(SCAN, dict.fromkeys(names, BALL))))
    assert all(name in text for name in (*names[2:4], "tab here<U+0001><U+0001>"))
    assert set("كبد") <= set(text)


def test_chinese_japanese_and_korean_use_a_font_of_the_system(pages):
    if not fonts.system_font_with("간"):
        pytest.skip("this computer has no font for them")
    (text,) = pages(segments_on(SCAN, dict.fromkeys(["肝臓 がん", "간"], BALL)))
    assert all(name in text for name in ("肝臓", "がん", "간"))
    assert "U+" not in text


def test_a_character_that_no_font_has_is_spelled_out_and_explained(pages, monkeypatch):
    monkeypatch.setattr(fonts, "_system_fonts", list)
    (text,) = pages(segments_on(SCAN, {"肝": BALL}))
    assert "<U+809D>" in text
    assert "no font on this computer" in text


@pytest.mark.parametrize("scan", [grid((1, 1, 2)), grid((-2, 1, 1), (70, 20, 140))])
@pytest.mark.parametrize(
    ("view", "sides", "place"),
    [("axial", "RLAP", (-20, -10)), ("coronal", "RLSI", (-20, -5)), ("sagittal", "APSI", (-10, -5))],
)
def test_what_lies_right_in_front_and_above_is_drawn_toward_those_letters(scan, view, sides, place):
    voxels = np.linalg.norm(positions(scan) - (20, 10, 5), axis=-1) < 7
    mask = Mask.of(voxels, scan.affine)
    through = fullest_point([mask])
    assert through == pytest.approx((20, 10, 5), abs=2)
    outlines = [Outline(mask, (255, 0, 0))]
    picture = slice_picture(
        scan.with_voxels(voxels * 1.0), view, through, Field((0, 0, 0), 100), (0, 1), outlines, ""
    )
    ((_, outline),), bright = picture.outlines, np.argwhere(np.array(picture.image)[..., 0] > 128)
    assert picture.sides == sides
    assert 100 * outline.mean(axis=0) - 50 == pytest.approx(place, abs=1)
    assert 100 * bright.mean(axis=0)[::-1] / picture.image.width - 50 == pytest.approx(place, abs=1)
