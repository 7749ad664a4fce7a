"""`python -m ShuffleMixerCore.worker.remote.relay HOST PYTHON [PACKAGE_FOLDER...]` starts the relay.

It is a worker that sends the jobs with a network to the other computer, and does the others itself.
"""

import sys
import time
from dataclasses import replace

from ShuffleMixerCore.models.library import find_model
from ShuffleMixerCore.runtime.errors import InputError
from ShuffleMixerCore.runtime.packages import NETWORK_PACKAGES, unmet
from ShuffleMixerCore.runtime.progress import Progress
from ShuffleMixerCore.worker import messages
from ShuffleMixerCore.worker.model_digests import present_digest
from ShuffleMixerCore.worker.remote.address import Address
from ShuffleMixerCore.worker.remote.connection import Connection
from ShuffleMixerCore.worker.remote.frames import Frame, message_frame
from ShuffleMixerCore.worker.remote.parcel import TRAVELING, Parcel, frames_of
from ShuffleMixerCore.worker.server import Server
from ShuffleMixerCore.worker.training_runs import prepared_run

_SENDING = 0.1  # of the progress bar


class Relay(Server):
    def __init__(self, address: Address) -> None:
        super().__init__()
        self._address = address
        self._connection: Connection | None = None

    def _run(self, request: messages.Request, progress: Progress) -> messages.FinalEvent:
        if isinstance(request, messages.WeightsRequest | messages.ImportRequest) and unmet(NETWORK_PACKAGES):
            raise InputError(
                "A model's weights are converted on this computer, and Slicer has no PyTorch for that. "
                'Choose a Python of this computer under "Run on" for this step. The model is then sent '
                "along with each scan."
            )
        if not isinstance(request, TRAVELING):
            return super()._run(request, progress)
        if isinstance(request, messages.TrainRequest):
            with prepared_run(request) as start:
                return self._run_there(replace(request, start=str(start) if start else None), progress)
        return self._run_there(request, progress)

    def _run_there(self, request: messages.Request, progress: Progress) -> messages.FinalEvent:
        started, parcel = time.monotonic(), Parcel(request)
        if self._connection is None or not self._connection.is_open:
            progress.part(0, 0, f"Connecting to {self._address.host}").update(0)
            self._connection = Connection(self._address)
        try:
            self._upload(self._connection, parcel, progress)
            outcome = self._download(self._connection, parcel, progress.part(_SENDING, 1))
        except BaseException:  # also a cancel: the other side then stops at once, and keeps nothing
            self._connection.close()
            raise
        return self._as_seen_here(outcome, request, parcel, time.monotonic() - started)

    def _upload(self, connection: Connection, parcel: Parcel, progress: Progress) -> None:
        connection.send(Frame({"kind": "begin", "model": parcel.model_folder}))
        model = {} if connection.receive().header["has_model"] else parcel.model
        for frame, share in frames_of(model | parcel.scans):
            connection.send(frame)
            progress.part(0, _SENDING, f"Sending to {self._address.host}").update(share)
        connection.send(message_frame(messages.encode(1, parcel.request)))

    def _download(self, connection: Connection, parcel: Parcel, progress: Progress) -> messages.FinalEvent:
        while True:
            frame = connection.receive()
            if frame.kind == "file":
                parcel.receive(frame, connection.receive)
                continue
            event = messages.decode_event(parcel.restored(frame.payload), {1: parcel.request})[1]
            if isinstance(event, messages.FinalEvent):
                return event
            if isinstance(event, messages.WarningEvent):
                progress.warn(event.message)
            elif isinstance(event, messages.ProgressEvent):
                progress.part(0, 1, event.stage).update(event.fraction)

    def _as_seen_here(
        self, outcome: messages.FinalEvent, request: messages.Request, parcel: Parcel, seconds: float
    ) -> messages.FinalEvent:
        host = self._address.host
        if isinstance(outcome, messages.ErrorEvent) and not outcome.can_force:
            return replace(outcome, message=f"On {host}: {outcome.message}")
        if isinstance(outcome, messages.DoctorResult):
            return replace(outcome, report=(("Runs on", host), *outcome.report))
        if isinstance(outcome, messages.SegmentResult | messages.GrowthResult):
            outcome = replace(outcome, seconds=seconds)
        if isinstance(outcome, messages.SegmentResult) and parcel.model_folder:
            assert isinstance(request, messages.SegmentRequest)
            # The copy's card names its stages' models by other paths.
            return replace(outcome, model_sha256=present_digest(find_model(request.model)))
        return outcome


if __name__ == "__main__":
    Relay(Address(*sys.argv[1:3])).serve(sys.argv[3:])
