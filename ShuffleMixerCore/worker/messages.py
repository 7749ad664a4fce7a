"""Every message between the Slicer module and the worker. Needs the standard library alone.

A message travels as one line of JSON that holds its `type`, its request's `id` and its fields. The worker
answers a request with any number of progress and warning events, and then with exactly one `FinalEvent`.

Arrays travel as `.npy` files, indexed [k, j, i], with any components last. Positions are in RAS mm.
"""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, ClassVar, Literal, TypeVar

from ShuffleMixerCore.growth.bleed import Bleed
from ShuffleMixerCore.inference.quality import Quality
from ShuffleMixerCore.reporting.comparison.changes import Changes
from ShuffleMixerCore.reporting.measurements import Measurements
from ShuffleMixerCore.runtime.records import decode

Point = tuple[float, float, float]
# 4 x 4, by rows. The entries may be NaN, so that the worker can refuse such a scan by its name.
Matrix = tuple[tuple[Any, ...], ...]


@dataclass(frozen=True)
class Message:
    type_name: ClassVar[str]


@dataclass(frozen=True)
class Event(Message):
    """From the worker."""


@dataclass(frozen=True)
class ProgressEvent(Event):
    type_name = "progress"
    fraction: float
    stage: str
    seconds_left: float | None


@dataclass(frozen=True)
class WarningEvent(Event):
    type_name = "warning"
    message: str


@dataclass(frozen=True)
class FinalEvent(Event):
    """Ends a request."""


@dataclass(frozen=True)
class ErrorEvent(FinalEvent):
    type_name = "error"
    message: str
    can_force: bool = False  # it is a refusal that the request's `force` overrules


@dataclass(frozen=True)
class CancelledEvent(FinalEvent):
    type_name = "cancelled"
    exiting: bool = False  # the work did not stop in time, so the process ends


@dataclass(frozen=True)
class Result(FinalEvent):
    type_name = "result"


@dataclass(frozen=True)
class Request(Message):
    """To the worker, which runs one at a time. Every direct subclass is part of the protocol."""

    result_class: ClassVar[type[Result]]


@dataclass(frozen=True)
class Cancel(Message):
    """To the worker, with the id of the request to stop. It does not wait in the queue."""

    type_name = "cancel"


@dataclass(frozen=True)
class Warp:
    """Asks to resample an array. All axes are in the order k, j, i."""

    path: str  # the index into the array, at every `steps`-th voxel of the result
    shape: tuple[int, ...]
    steps: tuple[int, ...]


@dataclass(frozen=True)
class VolumeFile:
    path: str
    ijk_to_ras: Matrix  # after any `warp`
    name: str  # for warnings and errors
    warp: Warp | None = None


@dataclass(frozen=True)
class SegmentFile:
    mask: VolumeFile  # boolean, on the segment's own grid, under the segment's name
    color: tuple[int, int, int]
    terminology: str  # Slicer's tag
    label: str | None  # the name of the model's label that it stands for
    edited: bool | None  # None if that is not known
    origin: str  # the tag that a `.seg.nrrd` from the command line or a batch gave it


@dataclass(frozen=True)
class ModelRun:
    """What the scene remembers of the run that made a segmentation."""

    model: str
    title: str
    confidence: dict[str, float]
    not_assessed: tuple[str, ...]
    warnings: tuple[str, ...]
    model_sha256: str | None  # None if it was not stored
    is_standard: bool  # it ran as the model's noise is measured


@dataclass(frozen=True)
class SegmentedScanFiles:
    scan: VolumeFile
    segments: tuple[SegmentFile, ...]
    name: str  # the segmentation's, for errors
    modality: str | None  # from the scan's DICOM header
    run: ModelRun | None
    warnings: tuple[str, ...]  # about what the worker cannot see


@dataclass(frozen=True)
class MeasureResult(Result):
    measurements: Measurements


@dataclass(frozen=True)
class MeasureRequest(Request):
    type_name, result_class = "measure", MeasureResult
    source: SegmentedScanFiles


@dataclass(frozen=True)
class ExportResult(Result):
    measurements: Measurements
    files: tuple[str, ...]  # one for each output, in the request's `folder`


@dataclass(frozen=True)
class ExportRequest(Request):
    """The outputs are only checked. The panel copies the result's files there."""

    type_name, result_class = "export", ExportResult
    source: SegmentedScanFiles
    outputs: tuple[str, ...]  # each file's ending picks its format
    folder: str
    is_dicom: bool  # an output is, so the source is in the patient space of the series
    series: tuple[str, ...]  # the scan's DICOM files, if an output or the patient's details need them
    patient_details: bool
    private_names: dict[str, str]  # what to write in place of each, in the warnings of the model's run
    warnings: tuple[str, ...]  # for the files, beside those of the source


@dataclass(frozen=True)
class DeviceResult(Result):
    device: str  # which one a run would use, and why


@dataclass(frozen=True)
class DeviceRequest(Request):
    type_name, result_class = "device", DeviceResult
    device: str = "auto"


@dataclass(frozen=True)
class DoctorResult(Result):
    report: tuple[tuple[str, str], ...]  # headings with text


@dataclass(frozen=True)
class DoctorRequest(Request):
    """It works while packages are missing."""

    type_name, result_class = "doctor", DoctorResult


@dataclass(frozen=True)
class InstallRequest(Request):
    """Installs into the worker's Python those requirements that it lacks."""

    type_name, result_class = "install", Result
    shared: tuple[str, ...]
    own: tuple[str, ...]  # for `folder`, without their dependencies
    folder: str  # in site-packages, and on the worker's path alone


@dataclass(frozen=True)
class SetUpResult(Result):
    python: str


@dataclass(frozen=True)
class SetUpRequest(Request):
    """Makes a Python environment."""

    type_name, result_class = "set-up", SetUpResult
    folder: str
    packages: tuple[str, ...]


@dataclass(frozen=True)
class WeightsResult(Result):
    folder: str


@dataclass(frozen=True)
class WeightsRequest(Request):
    """Installs a published model from `file`, or without one downloads it."""

    type_name, result_class = "weights", WeightsResult
    model: str
    file: str | None = None


@dataclass(frozen=True)
class ImportRequest(Request):
    """Makes the model folder `output` of an nnU-Net results folder or its zip."""

    type_name, result_class = "import", WeightsResult
    source: str
    output: str
    example: str | None = None  # the file of a training scan
    axes: str | None = None  # or the axis code of those
    configuration: str | None = None


@dataclass(frozen=True)
class SegmentResult(Result):
    device: str
    seconds: float
    model_loaded: bool  # false when the model was in the cache
    least_certain: Point | None = None
    not_assessed: tuple[str, ...] = ()  # names of labels and totals
    confidence: dict[str, float] = field(default_factory=dict)  # by those names
    transforms: dict[str, Matrix] = field(default_factory=dict)  # from each channel's RAS to the first one's
    mask: str | None = None  # the file of the stage `mask`
    model_sha256: str | None = None


@dataclass(frozen=True)
class SegmentRequest(Request):
    """The label map and the uncertainty are written on the grid of the model's first channel."""

    type_name, result_class = "segment", SegmentResult
    model: str  # a catalog name or a folder
    inputs: dict[str, VolumeFile]  # by channel name
    output: str  # the file for the label map
    device: str = "auto"
    quality: Quality = "standard"
    force: bool = False
    region: Matrix | None = None  # takes the cube -1..1 to the ROI
    uncertainty: str | None = None  # the file for it, if it is wanted
    stages: str | None = None  # asks for the result's `transforms`, and names the file for its `mask`
    structures: tuple[str, ...] = ()  # the only labels to draw, or none for all


@dataclass(frozen=True)
class BatchResult(Result):
    """Numbers of cases, and the CSV file that lists them."""

    done: int
    skipped: int
    failed: int
    passed_over: int
    warned: int
    table: str


@dataclass(frozen=True)
class BatchRequest(Request):
    type_name, result_class = "batch", BatchResult
    folder: str
    model: str
    output: str
    device: str
    quality: Quality
    force: bool
    ending: str
    structures: tuple[str, ...] = ()


@dataclass(frozen=True)
class OutlineResult(Result):
    mask: str  # a file on the CT's grid


@dataclass(frozen=True)
class OutlineRequest(Request):
    """Adds the bleed around a point to any `mask`. A point in that mask removes its bleed instead."""

    type_name, result_class = "outline", OutlineResult
    ct: VolumeFile
    point: Point
    output: str  # the folder for the result's files
    mask: VolumeFile | None = None


@dataclass(frozen=True)
class FindBleedsRequest(Request):
    type_name, result_class = "find-bleeds", OutlineResult
    ct: VolumeFile
    device: str
    output: str  # the folder for the result's files


@dataclass(frozen=True)
class ScenarioFiles:
    arrival: str  # the share of the displacement at which each voxel joins the hematoma
    displacement: str  # in mm along R, A and S


@dataclass(frozen=True)
class GrowthResult(Result):
    device: str
    seconds: float
    caveat: str
    box: tuple[tuple[int, int], ...]  # start and stop along i, j and k of the voxels that the files cover
    scenarios: dict[str, ScenarioFiles]  # by name
    bleeds: tuple[Bleed, ...]
    amounts: str  # where the scenarios' amounts come from


@dataclass(frozen=True)
class GrowthRequest(Request):
    type_name, result_class = "growth", GrowthResult
    model: str
    device: str
    ct: VolumeFile
    mask: VolumeFile
    output: str  # the folder for the result's files


@dataclass(frozen=True)
class CompareResult(Result):
    """Both files are on the baseline CT's grid."""

    outcomes: str  # the label map of baseline, hit, miss and false alarm
    follow_up_ct: str  # registered
    follow_up_ml: float
    agreement: float  # the correlation of the two heads after registration
    metrics: dict[str, dict[str, float | None]]  # by method, then by metric


@dataclass(frozen=True)
class CompareRequest(Request):
    """Registers a follow-up CT and scores the predicted hematoma against the true one."""

    type_name, result_class = "compare", CompareResult
    model: str
    ct: VolumeFile
    mask: VolumeFile
    predicted: VolumeFile
    follow_up_ct: VolumeFile
    follow_up_mask: VolumeFile
    output: str  # the folder for the result's files


@dataclass(frozen=True)
class DateFiles:
    source: SegmentedScanFiles
    private_names: dict[str, str]  # as in `ExportRequest`
    patient: dict[str, str]  # empty unless the user has asked for it


@dataclass(frozen=True)
class TwoDatesResult(Result):
    """If the scans did not register, there is no `registered_prior` and no mask."""

    changes: Changes
    registered_prior: VolumeFile | None
    masks: dict[str, dict[str, VolumeFile]]  # by structure, then by "grew", "shrank" and "unchanged"
    files: tuple[str, ...]  # in the request's `folder`, for the panel to copy into its `output`
    intensity_window: tuple[float, float] | None  # for head CTs, whose automatic window hides blood


@dataclass(frozen=True)
class TwoDatesRequest(Request):
    type_name, result_class = "two-dates", TwoDatesResult
    prior: DateFiles
    current: DateFiles
    interval_days: float | None
    warnings: tuple[str, ...]
    folder: str  # for the result's files
    output: str | None  # the folder for the JSON and the PDF, which is only checked


@dataclass(frozen=True)
class KeepResult(Result):
    case: str
    replaced: bool
    would_drop: tuple[str, ...] = ()  # if there are any, `case` is as it was


@dataclass(frozen=True)
class KeepRequest(Request):
    """Adds a case to the training set `folder`. It names only what the user has checked."""

    type_name, result_class = "keep", KeepResult
    folder: str
    scans: dict[str, VolumeFile]  # by channel; the labels go on the first one's grid
    segments: tuple[SegmentFile, ...]
    absent: tuple[str, ...]  # the names of structures that the scan does not show
    may_drop: bool = True  # whether it may replace a case that shows further structures


@dataclass(frozen=True)
class ChangeSetRequest(Request):
    type_name, result_class = "change-set", Result
    folder: str
    cases: tuple[str, ...]
    change: Literal["remove", "one patient", "separate"]


@dataclass(frozen=True)
class ScanResult(Result):
    scans: dict[str, VolumeFile]  # by channel
    digest: str  # as a training set knows the scan
    labels: VolumeFile | None = None


@dataclass(frozen=True)
class OpenKeptRequest(Request):
    type_name, result_class = "open-kept", ScanResult
    folder: str
    case: str
    output: str  # the folder for the result's files


@dataclass(frozen=True)
class ListScansResult(Result):
    cases: tuple[str, ...]


@dataclass(frozen=True)
class ListScansRequest(Request):
    """Finds the cases in a folder, as a batch of that model would."""

    type_name, result_class = "list-scans", ListScansResult
    folder: str
    model: str


@dataclass(frozen=True)
class ReadScanRequest(Request):
    type_name, result_class = "read-scan", ScanResult
    folder: str
    model: str
    case: str
    output: str  # the folder for the result's files


@dataclass(frozen=True)
class TrainRequest(Request):
    """Trains on the training set `folder`. Without `minutes`, it resumes the run."""

    type_name, result_class = "train", Result
    folder: str
    run: str  # the run's folder
    device: str
    minutes: float | None = None
    start: str | None = None  # the model whose labels are kept


SetRequest = KeepRequest | ChangeSetRequest | OpenKeptRequest | ListScansRequest | ReadScanRequest


class ProtocolError(Exception):
    """A line that holds no valid message. `request_id` is None unless it is about a request."""

    def __init__(self, cause: str, request_id: int | None = None) -> None:
        super().__init__(
            f"The panel and the worker do not understand each other: {cause}. Restart Slicer after an update."
        )
        self.request_id = request_id


_M = TypeVar("_M", bound=Message)


def encode(request_id: int | None, message: Message) -> str:
    """One line of ASCII, without its newline."""
    return json.dumps({"id": request_id, "type": message.type_name, **asdict(message)})


def decode_request(line: str | bytes) -> tuple[int, Request | Cancel]:
    request_id, fields = _parse(line)
    classes: list[type[Request | Cancel]] = [Cancel, *Request.__subclasses__()]
    return request_id, _build(request_id, fields, classes)


def decode_event(line: str | bytes, pending: Mapping[int, Request]) -> tuple[int, Event]:
    """`pending` holds the unanswered requests by id, since each request has its own class of result."""
    request_id, fields = _parse(line)
    if request_id not in pending:
        raise ProtocolError(f"no request has the id {request_id}")
    classes = [ProgressEvent, WarningEvent, ErrorEvent, CancelledEvent, pending[request_id].result_class]
    return request_id, _build(request_id, fields, classes)


def _parse(line: str | bytes) -> tuple[int, dict[str, Any]]:
    try:
        fields = json.loads(line)
    except ValueError:
        fields = None
    if not isinstance(fields, dict) or not isinstance(fields.get("id"), int):
        raise ProtocolError("a message must be a JSON object with a whole number as its id")
    return fields.pop("id"), fields


def _build(request_id: int, fields: dict[str, Any], classes: list[type[_M]]) -> _M:
    type_name = fields.pop("type", None)
    for message_class in classes:
        if message_class.type_name == type_name:
            try:
                return decode(message_class, fields)
            except ValueError as error:
                raise ProtocolError(f"in a '{type_name}' message, {error}", request_id) from error
    raise ProtocolError(f"there is no message of type '{type_name}'", request_id)
