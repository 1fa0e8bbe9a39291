from tests.support.crash import crash_test


async def test_nothing_is_lost_or_repeated_when_the_server_is_killed_at_random(tmp_path):
    report = await crash_test(tmp_path, seed=1, faults=24)

    assert report.violations == []
    # The kills did land in the middle of things.
    for kind in ("runs completed", "recoveries", "retractions", "approvals", "unrepeatable calls"):
        assert report.counts[kind], report.counts
