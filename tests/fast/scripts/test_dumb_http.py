"""Fetching from a web server that hands out a repository as plain files."""

import pytest
from support.repositories import Repository, hosting

from ql3.model.errors import Ql3Error
from ql3.scripts.subscriptions import fetching
from ql3.scripts.subscriptions.line import PullCommand, Secrets


def test_a_server_without_shallow_clones_is_fetched_whole(tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("LANGUAGE", "zh_CN")
    repository = Repository(tmp_path / "r")
    repository.commit({"a.js": "old"})
    commit = repository.commit({"a.js": "new"})
    repository.git("update-server-info")

    def fetch(branch):
        scratch = tmp_path / f"scratch-{branch}"
        scratch.mkdir()
        line = PullCommand(url=f"{host.url}/r/.git", branch=branch)
        secrets = Secrets(username="me", password="word")
        return fetching.fetch(line, secrets, folder="r", is_wanted=bool, scratch=str(scratch))

    with hosting(tmp_path) as host:
        host.smart = False
        host.login = "me:word"
        for branch in ("", "main"):
            assert fetch(branch).origin == commit
            log = capsys.readouterr().out
            assert "whole history" in log
            assert "fatal" not in log
        with pytest.raises(Ql3Error, match="git gives the reason above"):
            fetch("missing")
        assert "Remote branch missing not found" in capsys.readouterr().out
