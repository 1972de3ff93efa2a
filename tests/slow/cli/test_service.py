"""`ql3 service`.

Installs go into a mount namespace of their own, with stand-ins for the init system's commands.
"""

import os
import pwd
import shutil
import subprocess
import sys
import tomllib

import pytest
from support.jobs import needs_root
from support.site import BIN, until

LINGERING = os.path.exists(f"/var/lib/systemd/linger/{pwd.getpwuid(os.getuid()).pw_name}")


@pytest.fixture
def calls(site):
    """What the stand-ins were asked to do."""
    folder = site.folder / "bin"
    folder.mkdir()
    (folder / "calls").touch()
    for name in ("systemctl", "loginctl", "useradd"):
        (folder / name).write_text(f'#!/bin/sh\necho {name} "$@" >> {folder}/calls\n')
        (folder / name).chmod(0o755)
    site.environment |= {
        "PATH": f"{folder}:{site.environment['PATH']}",
        "XDG_CONFIG_HOME": str(site.folder / "config"),
    }
    return lambda: (folder / "calls").read_text().splitlines()


def install(site, calls, *command):
    """Play the init system: start the daemon when asked to."""
    with subprocess.Popen(command, env=site.environment) as installing:
        until(lambda: any("restart" in call for call in calls()))
        site.serve("--scripts", site.folder / "scripts")
    assert installing.returncode == 0


def test_a_user_service_is_installed_started_and_kept_after_logout(site, calls):
    install(site, calls, BIN / "ql3", "service", "systemd", "--user", "--install")
    text = (site.folder / "config/systemd/user/ql3.service").read_text()
    assert f"ExecStart={BIN}/ql3 serve --root {site.root}\n" in text
    assert "KillMode=process\n" in text
    assert calls()[-2:] == ["systemctl --user enable ql3", "systemctl --user restart ql3"]
    assert (calls()[0] == "loginctl enable-linger") != LINGERING


@pytest.mark.skipif(LINGERING, reason="this account lingers already")
def test_a_user_who_may_not_turn_lingering_on_is_told_who_can(site, calls):
    (site.folder / "bin/loginctl").write_text("#!/bin/sh\nexit 1\n")
    output = site.ql3("service", "systemd", "--user", "--install", code=1).stderr
    assert (f"sudo loginctl enable-linger {os.getuid()}" in output, calls()) == (True, [])


@pytest.mark.parametrize("served_by_hand", [False, True])
def test_a_service_whose_daemon_does_not_come_up_is_no_success(site, calls, served_by_hand):
    if served_by_hand:
        site.serve()
    impatient = "from ql3.cli import main, service; service._START_TIMEOUT_SECONDS = 0; main.main()"
    command = [sys.executable, "-c", impatient, "service", "systemd", "--user", "--install"]
    done = subprocess.run(command, env=site.environment, capture_output=True, text=True)
    assert (done.returncode, "`journalctl --user -u ql3` says why" in done.stderr) == (1, True)


def test_without_the_init_system_nothing_is_installed(site, calls):
    site.environment["PATH"] = str(site.folder)
    assert (
        "this machine has no systemd"
        in site.ql3("service", "systemd", "--user", "--install", code=1).stderr
    )
    assert not site.root.exists()


@needs_root
def test_a_system_service_gives_jobs_their_own_account_and_commands_agree(site, calls):
    units = site.folder / "units"
    units.mkdir()
    script = f"mount --bind {units} /etc/systemd && {BIN}/ql3 service systemd --system --install"
    install(site, calls, "unshare", "--mount", "sh", "-c", script)
    assert tomllib.loads((site.root / "ql3.toml").read_text()) == {
        "job_user": "ql3",
        "scripts": "/srv/ql3-scripts",
    }
    assert "WantedBy=multi-user.target" in (units / "system/ql3.service").read_text()
    assert calls()[-1] == "systemctl restart ql3"


def test_jobs_that_exist_are_not_moved_to_another_account_unasked(site):
    site.ql3("init")
    assert "Environment=QL3_JOB_USER=ql3\n" in site.ql3("service", "systemd", "--system").stdout
    site.ql3("task", "add", "backup", "--", "true")
    assert (
        'job_user = "root" keeps that' in site.ql3("service", "systemd", "--system", code=1).stderr
    )


@pytest.mark.skipif(
    not shutil.which("systemd-analyze"),
    reason="systemd is not installed: Debian's package is systemd",
)
def test_systemd_accepts_a_unit_for_an_awkward_folder(site):
    text = site.json("service", "systemd", "--system", "--root", site.folder / 'a b%n$HOME"')[
        "text"
    ]
    assert f'--root "{site.folder}/a b%%n$$HOME\\""\n' in text
    unit = site.folder / "ql3.service"
    unit.write_text(text)
    checked = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
    assert (checked.returncode, "ql3.service" in checked.stderr) == (0, False)


def test_the_procd_script_hands_over_the_command_word_for_word(site):
    root = site.folder / "it's $here"
    stand_ins = """
        procd_open_instance() { :; }
        procd_close_instance() { :; }
        procd_set_param() { printf "%s|" "$@"; }
    """
    script = f"{stand_ins}\n{site.ql3('service', 'procd', '--root', root).stdout}\nstart_service"
    output = subprocess.check_output(["sh", "-c", script], text=True)
    assert output.startswith(f"command|{BIN}/ql3|serve|--root|{root}|env|QL3_JOB_USER=nobody|")
