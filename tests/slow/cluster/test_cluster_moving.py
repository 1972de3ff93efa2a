"""`ql3 import qinglong` into a cluster, over the API."""

from support.qinglong import build, export


def test_a_later_backup_is_merged_and_its_tasks_stay_on_their_node(cluster):
    def backup(name, command):
        files = {"scripts/a.sh": f"echo {name} $1"}
        return export(
            build(cluster.folder / name / "data", [{"command": command}], files), "scripts"
        )

    cluster.start(("a", "--listen", "127.0.0.1:0"))
    first = backup("first", "task a.sh")
    assert "--node" in cluster.remote("import", "qinglong", first, "--apply", code=1).stderr
    assert not (cluster.root / "scripts/a.sh").exists()
    cluster.remote("import", "qinglong", first, "--apply", "--node", "a")
    cluster.remote("import", "qinglong", backup("final", "task a.sh -- word"), "--apply")
    assert cluster.remote("task", "run", "legacy-cron:1", "--wait").stdout == "final word\n"
    assert cluster.reaches(1, "succeeded").node_label == "a"
