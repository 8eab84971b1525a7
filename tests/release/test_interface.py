"""What has been released keeps working. `make generated` adds to interface.txt; nothing removes."""

import pytest

from tests.release.interface import PARTS, facts_of, is_documented, pinned_facts


@pytest.mark.parametrize("part", PARTS)
def test_nothing_public_has_gone_or_changed(part):
    pinned = {fact for fact in pinned_facts() if fact.startswith(f"{part} ")}
    assert pinned
    assert sorted(pinned - facts_of(part)) == []


def test_only_what_the_manual_shows_is_pinned():
    assert sorted(fact for fact in pinned_facts() if not is_documented(fact)) == []
