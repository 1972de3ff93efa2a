"""A Backfill outlives `kill -9` of its daemon, and doubles nothing."""

from support.site import until


def test_a_killed_daemon_doubles_no_due_time(site):
    stamps = site.folder / "stamps"
    stamps.touch()
    site.ql3("init")
    job = f'echo "$QL3_SCHEDULED_FOR" >> {stamps}; sleep 0.02'
    site.ql3("task", "add", "job", "--cron", "0 3 * * *", "--", "sh", "-c", job)
    site.ql3("backfill", "start", "job", "--from", "2020-01-01", "--to", "2020-01-20")

    daemon = site.serve()
    until(lambda: len(stamps.read_text().splitlines()) >= 3)
    daemon.kill()
    daemon.wait()
    site.serve()

    detail = site.json("backfill", "show", 1, "--wait")
    assert (detail["state"], detail["succeeded"]) == ("succeeded", 20)
    lines = stamps.read_text().splitlines()
    assert lines == sorted(set(lines))
    assert len(lines) == 20
