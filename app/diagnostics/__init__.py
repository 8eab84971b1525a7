"""Problems, the check-up, the gradient check, the summary and the profile."""
