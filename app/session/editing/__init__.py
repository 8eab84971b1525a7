"""The editor's edits of the document. Each is one undo step."""
