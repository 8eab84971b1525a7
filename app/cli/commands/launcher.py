"""`gradloom launcher`: adds the editor to the desktop's menu of applications."""

from typing import Annotated

import typer

from gradloom.app.cli.output import say


def launcher(
    remove: Annotated[bool, typer.Option("--remove", help="Take it out again.")] = False,
) -> None:
    """Add Gradloom to your menu of applications (Linux)."""
    from gradloom.app.system import launcher as entry

    if remove:
        was_there = entry.is_installed()
        entry.remove()
        say("Removed the launcher." if was_there else "There is no launcher to remove.")
    else:
        say(f"Installed '{entry.install()}'.")
