"""A seed for when the user gives none."""

import secrets


def new_seed() -> int:
    """One that is short enough to type again."""
    return secrets.randbelow(1_000_000)
