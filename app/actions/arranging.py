"""Moving about the canvas, and keeping it in order."""

from typing import TYPE_CHECKING

from gradloom.app.actions.action import Action, Groups

if TYPE_CHECKING:
    pass


_ZOOM_STEP = 1.25

FIT = Action(
    "fit", "Fit to View", lambda w: w.canvas.fit_all(), ("Ctrl+0",), "fit-to-screen-outline"
)
ZOOM_IN = Action("zoom_in", "Zoom In", lambda w: w.canvas.zoom_by(_ZOOM_STEP), ("Ctrl++", "Ctrl+="))
ZOOM_OUT = Action("zoom_out", "Zoom Out", lambda w: w.canvas.zoom_by(1 / _ZOOM_STEP), ("Ctrl+-",))

VIEW_MENU: Groups = ((FIT, ZOOM_IN, ZOOM_OUT),)
MENU: Groups = ()
CANVAS_MENU: Groups = ((FIT,),)
