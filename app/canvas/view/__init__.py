"""The scene and the view: they mirror the document, and turn gestures into edits."""
