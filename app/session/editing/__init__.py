"""What gestures and commands do to the document. Each is one undo step."""
