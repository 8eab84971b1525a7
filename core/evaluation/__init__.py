"""A trained model's answers: predictions, and how good they are."""
