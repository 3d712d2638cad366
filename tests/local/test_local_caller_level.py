import pytest

from trio_agent.providers.local._caller_level import CallerLevel

STEP = 0.032


def share_heard(level, decibels, start, seconds=1.0):
    """A voice at this level relative to the first, with syllables that rise and fall by 12 dB."""
    verdicts = []
    for index in range(round(seconds / STEP)):
        peak = round(10000 * 10 ** ((decibels - 3 * (index % 5)) / 20))
        verdicts.append(level.admit(peak, start + index * STEP, speaking=any(verdicts)))
    if any(verdicts):
        level.learn()
    return sum(verdicts) / len(verdicts)


@pytest.mark.parametrize(("decibels", "heard"), [(6, 1), (-12, 1), (-18, 1), (-22, 0), (-30, 0)])
def test_only_a_voice_far_below_the_callers_is_ignored(decibels, heard):
    level = CallerLevel(20)
    assert share_heard(level, 0, start=0) == 1
    assert share_heard(level, decibels, start=5) == heard


def test_one_short_bang_does_not_set_the_level():
    level = CallerLevel(20)
    share_heard(level, 10, start=0, seconds=0.2)
    assert share_heard(level, -25, start=2) == 1


def test_a_caller_who_has_moved_away_is_heard_again_and_stays_heard():
    level = CallerLevel(20)
    share_heard(level, 0, start=0)
    assert [share_heard(level, -26, start) for start in (5, 20, 30, 32)] == [0, 0, 1, 1]
