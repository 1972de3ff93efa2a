"""What a job gets of config.sh, which is read without a shell."""

from types import SimpleNamespace

import pytest
from support.qinglong import write

from ql3.runner.local import qinglong_config


@pytest.fixture
def share(tmp_path):
    """Return a function that writes config.sh, and returns a job's share of it."""

    def share(text, patterns=("A*",), pulls=False):
        write(tmp_path, {"ql-config/config.sh": text})
        sandbox = None if patterns is None else SimpleNamespace(variables=patterns, pulls=pulls)
        environment = {"dir_scripts": "/s", "A_VARIABLE": "stored"}
        return qinglong_config.for_job(str(tmp_path), sandbox, environment)

    return share


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("\ufeffexport A=1\r\n", "1"),
        ("  export B=2 A='x \"$y\" #z' # it's a comment", 'x "$y" #z'),
        (r'export A="a\"b\$c\d;e&f"g\ h#i', r'a"b$c\d;e&fg h#i'),
        ('export A="one\r\nexport B=two"', "one\nexport B=two"),
        ("A=1; export A; A+=2", "12"),
        ("export \\\n A=账号$", "账号$"),
        ('B=x\ndeclare -x A="$dir_scripts/${B}y"', "/s/xy"),
        (r"export A=$'a: $b\n\'c\\'", "a: $b\n'c\\"),
        ("export A=", ""),
        ("f() {\n echo }\n}\ncase $x in a) B=1;; esac\nexport A=1", "1"),
        ("cat <<'X'\nit's\nexport A2=1\nX\nexport A=1", "1"),
        ('export B="$(date "+%F")" C=$(a $(b))\nexport A=$(date)\nA=1', "1"),
        ("A=1", None),
        ("# export A=1", None),
        ("export A=1\nunset A", None),
        ("export A=1\nexport -n A", None),
        ("export A\nA=1 true", None),
        ("export A_VARIABLE=$(date) B=1", None),
    ],
)
def test_plain_assignments_are_read_as_bash_reads_them(share, text, value):
    expected = {} if value is None else {"A": value}
    assert share(text).environment == expected | {"QL3_CONFIG_UNREAD": ""}


@pytest.mark.parametrize(
    "text",
    [
        "\nexport A=$(cat file)",
        '\nexport A="`date`"',
        "\nexport A=${B:-1}",
        "\nexport A=$RANDOM",
        "\nexport A=~/x",
        "\nexport A=$'\\x41'",
        "\nexport A=(1 2)",
        "\nexport A=a&b",
        "\nexport A='\0'",
        "\nexport A='open\nexport A2=1",
        "\nRandomDelay=$((1 + 2))",
        "\n. other.sh",
        "B=$(date)\nexport A=$B",
        "export A=1; if true; then\nA=2\nfi",
        "true &&\nexport A=1",
        "function f {\nexport A=1\n}",
        "(\nexport A=1\n)",
        "B=xx;" + "B=$B$B;" * 60 + "\nexport A=$B",
    ],
)
def test_a_needed_line_that_takes_a_shell_is_named(share, text):
    environment = share(text).environment
    environment.pop("QL3_PUSH_WITHHELD", None)
    assert environment == {"QL3_CONFIG_UNREAD": "2"}


def test_only_a_job_that_takes_everything_reads_the_file(share, tmp_path):
    text = "export A_TOKEN=first-secret B_KEY=other-secret A_HOST=example.org QL3_KEY=1\n"
    text += "RandomDelay=5 ProxyUrl=http://me:word@proxy; export https_proxy=proxy"
    folder = tmp_path / "ql-config"
    write(folder, {"task_after.sh": ""})
    (folder / "task_before.sh").symlink_to("config.sh")
    for patterns in (None, ["*"]):
        whole = share(text, patterns)
        assert (whole.read, whole.environment) == ([str(folder)], {})
        assert set(whole.secrets) == {"first-secret", "other-secret", "1"}

    limited = share(text, ["A_*", "QL*"])
    assert limited.read == [f"{folder}/task_after.sh"]
    assert set(limited.environment) == {"A_TOKEN", "A_HOST", "RandomDelay", "QL3_CONFIG_UNREAD"}
    assert limited.secrets == ["first-secret"]
    assert {"ProxyUrl", "https_proxy"} <= share(text, [], pulls=True).environment.keys()


def test_a_job_is_told_which_push_destinations_it_does_not_get(share):
    text = "export TG_API_HOST=own.test PUSHME_URL=$(cat file) NTFY_URL= DEER_URL=own.test"
    environment = share(text, patterns=("PUSHME_*", "DEER_*")).environment
    assert environment["QL3_PUSH_WITHHELD"] == "PUSHME_KEY:PUSHME_URL TG_BOT_TOKEN:TG_API_HOST"


@pytest.mark.parametrize("line", [". push.sh", 'eval "$(cat x)"', "set -ea", "set -o allexport"])
def test_a_line_that_may_export_anything_may_set_any_destination(share, line):
    text = f"export PUSHME_URL= DEER_URL=own.test\n{line}"
    withheld = share(text, patterns=("PUSHME_*", "DEER_*")).environment["QL3_PUSH_WITHHELD"].split()
    assert {"PUSHME_KEY:PUSHME_URL", "NTFY_TOPIC:NTFY_URL"} <= set(withheld)
    assert "DEER_KEY:DEER_URL" not in withheld
