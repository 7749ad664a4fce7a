"""Speaks the worker's protocol without a model, so that a test knows the right mask and can stage a fault.

The "result" is the first channel's voxels. That volume's name picks a fault.
"""

import json
import os
import sys
import time

import numpy as np


def send(request, **event):
    print(json.dumps({"id": request["id"], **event}), flush=True)


def segment(request):
    scan = next(iter(request["inputs"].values()))
    fault, labels = scan["name"], np.load(scan["path"]).astype(np.uint8)
    send(request, type="progress", fraction=0.25, stage="Segmenting", seconds_left=200)
    if fault == "crash":
        os.write(2, b"caf\xe9 ran out of memory\n")
        os._exit(9)
    if fault == "deaf":
        sys.stdin.read()
        sys.exit()
    if fault in ("slow", "exits when cancelled"):
        while json.loads(sys.stdin.readline() or sys.exit())["type"] != "cancel":
            pass
        send(request, type="cancelled", exiting=fault != "slow")
        if fault != "slow":
            sys.exit()
        return
    if "refused" in fault:
        send(request, type="error", message=f"{fault} is not a CT.")
        return
    if "doubtful" in fault:
        send(request, type="warning", message=f'{fault} looks odd: 5% <clipped>; "ü" & more\nthan usual.')
    if fault == "chatty":
        os.write(1, b'launcher banner \xff\n[1]\n{"id": %d, "type": "warn' % request["id"])
        time.sleep(0.05)
        os.write(1, b'ing", "message": "in two pieces"}\n')
    if fault != "no file":
        np.save(request["output"], labels[1:] if fault == "wrong shape" else labels)
    send(request, type="result", device=f"process {os.getpid()}", seconds=2.5, model_loaded=False)


if __name__ == "__main__":
    for line in sys.stdin:
        request = json.loads(line)
        if request["type"] == "device":
            send(request, type="result", device=f"process {os.getpid()}")
        elif request["type"] == "segment":
            segment(request)
