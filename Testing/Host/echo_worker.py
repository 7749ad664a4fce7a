"""Speaks the worker's protocol without a model, so that a test knows the right mask and can stage a fault.

It hands measuring and exporting to the real worker's jobs.

The label map is the first channel's voxels, inside the region if there is one. That volume's name picks a
fault. After "marked frame ", the fault is only for the frame of a sequence whose first voxel is 9.
"""

import os
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from ShuffleMixerCore.models.card import read_card
from ShuffleMixerCore.models.volumetry import merges, not_assessed
from ShuffleMixerCore.runtime.errors import InputError
from ShuffleMixerCore.runtime.progress import Progress
from ShuffleMixerCore.worker import messages
from ShuffleMixerCore.worker.model_digests import present_digest


def send(requestId, event):
    print(messages.encode(requestId, event), flush=True)


def describeDevice(device, quality="any"):
    """Repeats the request's choices, so that a test can read them in the panel."""
    return f"process for {device} at {quality} quality, {os.getpid()}"


def inside(region, ijkToRas, shape):
    indices = np.stack([*np.indices(shape)[::-1], np.ones(shape)], axis=-1)
    return (np.abs(indices @ np.linalg.solve(region, ijkToRas).T)[..., :3] <= 1).all(axis=-1)


def waitForCancel():
    for line in sys.stdin:
        if isinstance(messages.decode_request(line)[1], messages.Cancel):
            return
    sys.exit()


def segment(requestId, request):
    scan = next(iter(request.inputs.values()))
    fault, labels = scan.name, np.load(scan.path).astype(np.uint8)
    if fault.startswith("marked frame "):
        fault = fault.removeprefix("marked frame ") if labels[0, 0, 0] == 9 else ""
        labels[0, 0, 0] = 0
    if request.region:
        labels *= inside(request.region, scan.ijk_to_ras, labels.shape)
    send(requestId, messages.ProgressEvent(0.25, "Segmenting", seconds_left=200))
    if fault == "crash":
        os.write(2, b"caf\xe9 ran out of memory\n")
        os._exit(9)
    if fault == "deaf":
        sys.stdin.read()
        sys.exit()
    if fault == "slow":
        waitForCancel()
        return messages.CancelledEvent()
    if fault == "exits when cancelled":
        waitForCancel()
        send(requestId, messages.CancelledEvent(exiting=True))
        sys.exit()
    if fault == "another version":
        return messages.SegmentResult("any", seconds="soon", model_loaded=False)
    if "refused" in fault:
        if not request.force:
            return messages.ErrorEvent(f"{fault} is not a CT.", can_force=True)
        send(requestId, messages.WarningEvent(f"{fault} is not a CT."))
    if "unusual" in fault:
        send(requestId, messages.WarningEvent(f'{fault} looks odd: 5% <clipped>; "ü" & more\nthan usual.'))
    if fault == "chatty":
        line = messages.encode(requestId, messages.WarningEvent("in two pieces")).encode() + b"\n"
        os.write(1, b"launcher banner \xff\n[1]\n" + line[:20])
        time.sleep(0.05)
        os.write(1, line[20:])
    if fault != "no file":
        np.save(request.output, labels[1:] if fault == "wrong shape" else labels)
    place = None
    if request.uncertainty:  # 100 for the value 4, and least certain at the center of those voxels
        np.save(request.uncertainty, (labels == 4).astype(np.uint8) * 100)
        if (labels == 4).any():
            place = np.dot(scan.ijk_to_ras, [*np.argwhere(labels == 4).mean(axis=0)[::-1], 1])[:3].tolist()
    device = describeDevice(request.device, request.quality)
    answer = messages.SegmentResult(device, seconds=2.5, model_loaded=False, least_certain=place)
    if request.stages:  # each channel is moved onto the first one's grid
        np.save(request.stages, (labels > 0).astype(np.uint8))
        transforms = {
            channel: (scan.ijk_to_ras @ np.linalg.inv(each.ijk_to_ras)).tolist()
            for channel, each in request.inputs.items()
        }
        answer = replace(answer, transforms=transforms, mask=request.stages)
    if fault == "rated":
        answer = replace(answer, confidence={"right": 0.934, "left": 0.41, "both": 0.8})
    answer = replace(answer, model_sha256=present_digest(Path(os.getenv("ECHO_CATALOG", ""), request.model)))
    card = read_card(Path(request.model)) if Path(request.model).is_dir() else None
    return replace(answer, not_assessed=not_assessed(card, merges(card, request.inputs)) if card else ())


def batch(requestId, request):
    """Writes the request as its table. A folder called `slow` waits for Cancel."""
    send(requestId, messages.ProgressEvent(0.5, "Case 2 of 3", seconds_left=30))
    if request.folder.endswith("slow"):
        waitForCancel()
        return messages.CancelledEvent()
    table = Path(request.output, "request.json")
    table.write_text(messages.encode(requestId, request))
    for number in range(7):
        send(requestId, messages.WarningEvent(f"<b>case {number} looks odd."))
    return messages.BatchResult(done=8, skipped=2, failed=1, passed_over=3, warned=7, table=str(table))


def measureOrExport(requestId, request):
    from ShuffleMixerCore.worker import measure_jobs

    progress = Progress(warn=lambda message: send(requestId, messages.WarningEvent(message)))
    if isinstance(request, messages.ExportRequest) and request.source.scan.name == '"ends while writing"':
        from ShuffleMixerCore.reporting import export

        def end(*_):
            send(requestId, messages.ProgressEvent(0.9, "Writing the CSV", None))
            sys.stdin.readline()
            os._exit(0)

        export.write_csv = end
    try:
        return measure_jobs.run_job(request, progress)
    except InputError as error:
        return messages.ErrorEvent(str(error))


if __name__ == "__main__":
    for line in sys.stdin:
        requestId, request = messages.decode_request(line)
        if isinstance(request, messages.DeviceRequest):
            send(requestId, messages.DeviceResult(describeDevice(request.device)))
        elif isinstance(request, messages.MeasureRequest | messages.ExportRequest):
            send(requestId, measureOrExport(requestId, request))
        elif isinstance(request, messages.BatchRequest):
            send(requestId, batch(requestId, request))
        elif isinstance(request, messages.SegmentRequest):
            send(requestId, segment(requestId, request))
