"""Whether a window can open. Qt aborts the process when it cannot, so ask here first."""

import ctypes
import os
import sys
from collections.abc import Mapping
from pathlib import Path

# Each library with the Debian or Ubuntu package that holds it.
_QT_LIBRARIES = {
    "libEGL.so.1": "libegl1",
    "libGL.so.1": "libgl1",
    "libxkbcommon.so.0": "libxkbcommon0",
    "libdbus-1.so.3": "libdbus-1-3",
    "libfontconfig.so.1": "libfontconfig1",
    "libfreetype.so.6": "libfreetype6",
    "libglib-2.0.so.0": "libglib2.0-0",
    "libX11.so.6": "libx11-6",
}
_X11_LIBRARIES = {
    "libxkbcommon-x11.so.0": "libxkbcommon-x11-0",
    "libxcb-cursor.so.0": "libxcb-cursor0",
    "libxcb-icccm.so.4": "libxcb-icccm4",
    "libxcb-keysyms.so.1": "libxcb-keysyms1",
    "libxcb-shape.so.0": "libxcb-shape0",
    "libxcb-image.so.0": "libxcb-image0",
    "libxcb-render-util.so.0": "libxcb-render-util0",
    "libxcb-randr.so.0": "libxcb-randr0",
    "libxcb-render.so.0": "libxcb-render0",
    "libxcb-shm.so.0": "libxcb-shm0",
    "libxcb-sync.so.1": "libxcb-sync1",
    "libxcb-util.so.1": "libxcb-util1",
    "libxcb-xfixes.so.0": "libxcb-xfixes0",
    "libxcb-xkb.so.1": "libxcb-xkb1",
    "libxcb.so.1": "libxcb1",
    "libX11-xcb.so.1": "libx11-xcb1",
}
_WAYLAND_LIBRARIES = {
    "libwayland-client.so.0": "libwayland-client0",
    "libwayland-cursor.so.0": "libwayland-cursor0",
}


def has_display() -> bool:
    if not _is_linux():
        return True
    platform = _qt_platform()
    if platform == "xcb":
        return bool(os.environ.get("DISPLAY"))
    return platform != "wayland" or _has_wayland()


def display_problem() -> str | None:
    """None if a window can open; otherwise a sentence that says why not."""
    if not has_display():
        return "There is no display to open a window on."
    if _is_linux() and _qt_platform() == "wayland":
        return _missing(_QT_LIBRARIES | _WAYLAND_LIBRARIES)
    if not _is_linux() or _qt_platform() != "xcb":
        return drawing_problem()
    problem = _missing(_QT_LIBRARIES | _X11_LIBRARIES)
    if problem is None and not _x_server_answers():
        return f"There is no display at {os.environ['DISPLAY']}: its X server does not answer."
    return problem


def drawing_problem() -> str | None:
    """None if Qt can draw offscreen; otherwise the packages to install."""
    return _missing(_QT_LIBRARIES) if _is_linux() else None


def _is_linux() -> bool:
    return sys.platform.startswith("linux")


def _qt_platform() -> str:
    chosen = os.environ.get("QT_QPA_PLATFORM", "").partition(":")[0]
    if chosen and ";" not in chosen:
        return chosen
    return "wayland" if _has_wayland() else "xcb"


def _has_wayland() -> bool:
    """Whether the Wayland socket is there.

    The variable outlives its socket in tmux, and passes into containers without it.
    """
    name = os.environ.get("WAYLAND_DISPLAY")
    socket = Path(os.environ.get("XDG_RUNTIME_DIR", ""), name or "")
    return bool(name) and os.access(socket, os.W_OK)


def _missing(libraries: Mapping[str, str]) -> str | None:
    absent = {library: package for library, package in libraries.items() if not _loads(library)}
    if not absent:
        return None
    return (
        f"Qt needs system libraries that are not installed: {', '.join(absent)}.\n"
        f"On Debian or Ubuntu: sudo apt install {' '.join(absent.values())}"
    )


def _loads(library: str) -> bool:
    try:
        ctypes.CDLL(library)
    except OSError:
        return False
    return True


def _x_server_answers() -> bool:
    xcb = ctypes.CDLL("libxcb.so.1")
    xcb.xcb_connect.restype = ctypes.c_void_p
    connection = ctypes.c_void_p(xcb.xcb_connect(None, None))
    failed = xcb.xcb_connection_has_error(connection)
    xcb.xcb_disconnect(connection)
    return not failed
