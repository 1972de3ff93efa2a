"""A command that waits for a Run follows its work to the Run that takes it over."""

from concurrent.futures import ThreadPoolExecutor

from support.site import until


def test_task_run_wait_prints_the_takeovers_log_and_exits_with_its_code(site):
    site.ql3("init")
    script = "echo old; touch started; until [ -e edited ]; do sleep 0.02; done; exit 3"
    site.ql3("task", "add", "job", "--retries", 1, "--retry-delay", "1s", "--", "sh", "-c", script)
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(site.ql3, "task", "run", "job", "--wait", code=137)
        try:
            until((site.folder / "started").exists)
            site.ql3("task", "edit", "job", "--", "sh", "-c", "echo new; kill -KILL $$")
        finally:
            (site.folder / "edited").touch()
        done = waiting.result()
    assert done.stdout == "old\nnew\n"
    assert "so Run 2 took over" in done.stderr
    assert "the signal SIGKILL" in done.stderr
    assert "137 (128+SIGKILL)" in site.ql3("run", "list").stdout
