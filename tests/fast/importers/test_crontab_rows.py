"""What becomes of a crontab's names, settings and bytes that are not UTF-8."""

import pytest
from support.world import START

from ql3.importers import crontab, env_file, text
from ql3.model.errors import Invalid


@pytest.fixture
def read(tmp_path):
    def read_bytes(content):
        (tmp_path / "jobs").write_bytes(content)
        form = crontab.Format(timezone="UTC", system=False, local=False)
        return crontab.read(str(tmp_path / "jobs"), form, START)

    return read_bytes


NAMES = {
    "/usr/local/bin/backup.sh && curl -fsS https://ping.example.org/1": "backup",
    "curl -s example.org/start; backup.sh; curl -s example.org/$?": "backup",
    "backup.sh || echo failed | mail -s oops root": "backup",
    "mkdir -p /srv/old && mysqldump shop | gzip > /srv/old/$(date +\\%F).gz": "mysqldump",
    "cd $APP && /usr/bin/flock -xw 5 /run/queue php -d a=b artisan schedule:run": "artisan",
    "flock -n /run/x -c 'cd /srv && ./sync.sh'": "sync",
    "nice -n 19 ionice -c 3 timeout -k 5 1h sudo -u www-data /opt/report.py": "report",
    "test -x /usr/bin/certbot && perl -e 'sleep int(rand(9))' && certbot -q renew": "certbot",
    ". ~/.profile; LANG=C python3 -m billing.nightly": "billing",
    "su - app -c '/opt/rotate --all'": "rotate",
    "sshpass -p hunter2 rsync a b": "rsync",
    "d=$(grep x /etc/y | tail -1); if [ -d $d ]; then find $d -delete; fi": "find",
    "curl -s https://example.org/cron.php >/dev/null": "curl",
    "cat%one; two": "cat",
    "( " * 100 + "deep": "deep",
}


def test_a_job_is_named_after_the_program_that_does_its_work(read):
    rows = read("\n".join(f"@daily {command}" for command in NAMES).encode()).tasks
    assert [row.task_id.rpartition("-")[0] for row in rows] == list(NAMES.values())


PLAIN = """
    RAILS_ENV=production DB_NAME=orders APP_DIR=/srv/app PGHOST=db01.example.org PGPORT=5432
    DEBUG=false KEEP=14 DEST=/mnt/backup/daily API=https://api.example.org/v1
    PASSWORD_FILE=/etc/restic/pw S3_BUCKET=shop-backups DJANGO_SETTINGS_MODULE=shop.settings
"""
MASKED = """
    DB_PASSWORD=orders API_KEY=production X=swordfish PIN=123456 SECRET_NAME=swordfish
    DATABASE=postgres://me:pw@db/shop PUSHOVER_USER=uQiRzpo4DXghDmr9QzzfQu27cmVRsG
    URL=https://ntfy.sh/mytopic URL=https://example.org/?t=1 NTFY_TOPIC_NAME=myalerts
    HOST=me:swordfish@example.org CHECK=5f1a2b3c-1111-2222-3333-444455556666 X=/aB3dE/9xYz1Qw
    APP_NAME=a1b2c3d4e5 DB_PW=swordfish SALT_NAME=pepper
"""


def test_only_what_is_plainly_a_setting_stays_readable_in_logs(read):
    for assignments, masked, words in ((PLAIN, False, "logs show"), (MASKED, True, "logs mask")):
        rows = read("\n".join(assignments.split()).encode()).variables
        assert len(rows) == len(assignments.split())
        assert [row.name for row in rows if row.masked != masked] == []
        assert all(words in row.reasons[0] for row in rows)
    assert "too short" in read(b"TOKEN=abc").variables[0].reasons[0]


def test_bytes_that_are_not_utf8_matter_only_outside_comments(read):
    source = read(
        b"# t\xe4glich\n0 3 * * * one # f\xfcr uns\n0 3 * * * two 'f\xfcr # uns'\n"
        b"DEST=/srv/m\xfcll\n0 3 * * * three\nDEST=/srv\n0 3 * * * four\n"
    )
    one, two, dest, three, four = source.tasks
    assert (one.verdict, one.options.description) == ("exact", "t\ufffdglich")
    assert (two.verdict, dest.verdict) == ("broken", "broken")
    assert two.reasons == ["line 3 is not UTF-8; save the file as UTF-8"]
    assert (three.verdict, four.verdict) == ("decision", "exact")
    assert "DEST from line 4" in three.reasons[0]


def test_other_files_name_the_line_that_is_not_utf8(tmp_path):
    path = tmp_path / "file"
    path.write_bytes(b"# t\xe4glich\nA=b # \xfc\n")
    assert env_file.read(str(path)) == {"A": "b"}
    path.write_bytes(b"A=b\r\n\r\nB=\xfc\r\n")
    with pytest.raises(Invalid, match="line 3 is not UTF-8"):
        env_file.read(str(path))
    with pytest.raises(Invalid, match="line 3 is not UTF-8"):
        text.read(str(path), 100)
