from call_checks import check_call
from call_runner import run_call
from call_scripts import scripts
from hypothesis import HealthCheck, given, seed, settings

QUICK = settings(deadline=None, database=None, suppress_health_check=list(HealthCheck))


@seed(1)
@settings(QUICK, max_examples=400)
@given(scripts)
def test_random_conversations_keep_every_promise(script):
    check_call(run_call(script))
