from call_checks import check_call, timeline
from call_runner import run_call
from call_scripts import UNHURRIED, scripts
from hypothesis import given, seed, settings


@seed(1)
@settings(UNHURRIED, max_examples=400)
@given(scripts)
def test_random_conversations_keep_every_promise(script):
    check_call(run_call(script))


def outcome(call):
    """Events of one instant that do not depend on each other may come in either order."""
    lines = [line for line in timeline(call).splitlines() if "function_tools_executed" not in line]
    return sorted(lines)


@seed(2)
@settings(UNHURRIED, max_examples=60)
@given(scripts)
def test_the_order_of_tasks_changes_nothing(script):
    other = {**script, "task_order": script["task_order"] + 1}
    assert outcome(run_call(script)) == outcome(run_call(other))
