"""What folders of pictures and of recordings share: their classes, splits and label tables."""
