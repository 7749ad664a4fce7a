"""Draws the README's picture: `PYTHONPATH=Testing python -m Host.screenshot [FILE]`.

It clicks Segment on the CT of the slicerio package, with the real worker and the built-in abdomen model.
"""

import importlib.resources
import sys
from pathlib import Path

from PIL import Image, ImageQt

from . import application
from .pythonqt import unwrap
from .user import Panel
from .views import Layout

PICTURE = application.MODULE_FILE.parents[1] / "Resources" / "Screenshots" / "abdomen.png"
EXAMPLE_CT = importlib.resources.files("slicerio") / "data" / "CTChest4.nrrd"
PANEL_WIDTH, VIEW_SIZE, GAP = 560, 440, 4


def loadExampleCt():
    return application.loadVolume(EXAMPLE_CT, "CTChest4")


def compose(panel, layout):
    """The panel beside the four views."""
    frame = unwrap(panel.widget.parent)
    height = 2 * VIEW_SIZE + GAP
    application.settle()
    frame.resize(PANEL_WIDTH, max(height, frame.heightForWidth(PANEL_WIDTH)))  # Slicer would scroll the rest
    application.settle()
    picture = Image.new("RGB", (PANEL_WIDTH + 2 * VIEW_SIZE + GAP, height), "white")
    picture.paste(ImageQt.fromqpixmap(frame.grab()))
    views = [layout.slices["Red"], layout.threeD, layout.slices["Green"], layout.slices["Yellow"]]
    for index, view in enumerate(views):
        row, column = divmod(index, 2)
        corner = (PANEL_WIDTH + column * (VIEW_SIZE + GAP), row * (VIEW_SIZE + GAP))
        picture.paste(Image.fromarray(view.picture()), corner)
    return picture


def main(path):
    panel = Panel(application.openPanel(application.loadModule()))
    with Layout(VIEW_SIZE) as layout:
        scan = loadExampleCt()
        scan.GetDisplayNode().SetAutoWindowLevel(False)
        scan.GetDisplayNode().SetWindowLevel(400, 40)
        panel.chooseModel("abdomen")
        node = panel.segment(scan)
        if node is None:
            sys.exit(panel.shown("status"))
        panel.ui.show3DButton.click()
        layout.threeD.renderer.GetActiveCamera().Zoom(1.25)
        panel.ui.aboutSection.collapsed = True
        panel.measured().pick("liver")
        compose(panel, layout).save(path, optimize=True)
    application.closePanel(panel.widget)


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else PICTURE)
