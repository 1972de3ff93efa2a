"""What script authors publish: the headers of their scripts, and their `ql repo` lines."""

import pytest
from msgspec.structs import replace

from ql3.model.errors import Invalid
from ql3.scripts.subscriptions import headers
from ql3.scripts.subscriptions.headers import Header
from ql3.scripts.subscriptions.line import PullCommand, Secrets

DAILY = r"""cron: 12 8 * * *
cron:12 8 * * *
# cron: 12 8 * * *
# cron:12 8 * * *
 * cron: 12 8 * * *
@cron: 12 8 * * *
cron: 12 8 * * * demo.js
cron: 12 8 * * * renamed.js
12 8 * * * demo.js
#12 8 * * * demo.js
// 12 8 * * * demo.js
 * 12 8 * * * demo.js
12 8 * * * demo.js, tag=Demo, enabled=true
12 8 * * * https://example.org/demo.js, tag=Demo
cron 12 8 * * * demo.js
 * cron 12 8 * * * demo.js
cron "12 8 * * *" demo.js, tag:Demo
cron "12 8 * * *" script-path=demo.js,tag=Demo
Demo = type=cron,cronexp="12 8 * * *",wake-system=1,script-path=demo.js
Demo = type=cron,script-path=demo.js, cronexpr="12 8 * * *"
#cron 12 8 * * *
 * @cron 12 8 * * *
# Cron: 12 8 * * *
12 8 * * *
/* cron: 12 8 * * * */
cron：12 8 * * *
cron: "12 8 * * *" # mornings
cron: １２ ８ * * *"""
SHAPES = dict.fromkeys(DAILY.splitlines(), "12 8 * * *") | {
    '# cron "5 12 8 * * *" script-path=xxx.py,tag=Demo': "5 12 8 * * *",
    "cron: 0 12 8 * * ?": "0 12 8 * * ?",
    "cron 0 12 8 * * ?": "0 12 8 * * ?",
    r" * @cron 0 *\/5 * * * *": "0 */5 * * * *",
    "cron: 12 8，20 * * *": "12 8,20 * * *",
    "cron: * * * * *": "* * * * *",
    "cron: @hourly": "0 * * * *",
    "cron: 一天一次": None,
    "cron: 12 8 * *": None,
    "cron: 61 8 * * *": None,
    "cron @hourly": "0 * * * *",
    "0 58 9,17 * * * (开抢前两分钟)": "0 58 9,17 * * *",
}
ATTEMPTS = """12 25 * * * demo.js
12 25 1 1 * demo.js, tag=Demo
12 8 * * demo.js
12 8* * * https://example.org/demo.js
12 25 * * *
 * 12 25 * * *
 * 12 8 * * in the morning
cron 61 8 * * *
cron "12 25 * * *" script-path=other.js
cron "每天一次" script-path=demo.js
Demo = type=cron,script-path=demo.js, cronexpr="12 8 * *"
 * @cron every morning"""
SHAPES |= dict.fromkeys(ATTEMPTS.splitlines())
WAYS_TO_SAVE = [
    str.encode,
    lambda text: text.replace("\n", "\r\n").encode(),
    lambda text: text.replace("\n", "\r").encode(),
    lambda text: text.replace(" ", "\t").encode(),
    lambda text: text.replace(" ", "\xa0").encode(),
    lambda text: text.replace(" ", "  ").replace("cron", "CRON").encode("utf-8-sig"),
]


@pytest.mark.parametrize("shape", SHAPES)
def test_each_shape_gives_its_schedule_and_its_line_however_it_was_saved(shape):
    for save in WAYS_TO_SAVE:
        alone = headers.read("demo.js", save(f"{shape}\n"))
        assert alone == Header(name=None, cron=SHAPES[shape], line=1)
        in_comment = headers.read("demo.js", save(f"/*\n\n{shape}\n*/\nrun()\n"))
        assert in_comment == Header(name=None, cron=SHAPES[shape], line=3)


def test_the_scripts_own_name_wins_then_a_label_then_times_alone():
    lines = ["3 3 * * *", "cron: soon", "cron: 2 2 * * *", "1 1 * * * demo.js"]
    for count, cron, line in [(2, "3 3 * * *", 1), (3, "2 2 * * *", 3), (4, "1 1 * * *", 4)]:
        header = headers.read("demo.js", "\n".join(lines[:count]).encode())
        assert (header.cron, header.line) == (cron, line)


@pytest.mark.parametrize(
    "code",
    [
        "/* * * * * */",
        "x = [1 2 3 4 5]",
        "cron = load()",
        "  cron: options.cron,",
        "\0\xff",
        "60 * 60 * 1000",
        "2 ** 3 ** 2",
        "10 20 30 40 50",
        "1 2 3 4 5 are the steps",
        " * * * * * * Version 2 * * *",
        "# cron runs this",
        "@cron.route('/')",
        "@crontab(minute=1)",
        "x = 2 * 3 // see demo.js",
    ],
)
def test_code_is_no_header(code):
    assert headers.read("demo.js", code.encode("latin-1")) == Header(
        name=None, cron=None, line=None
    )


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("name: Second\nconst $ = new Env('签到');", "签到"),
        ('"""\nnew Env("It\'s mine")\n"""', "It's mine"),
        ("# name: Sign in\r\n", "Sign in"),
        (" * @Name：签到", "签到"),
        ("user = {\n  name: 'alice',\n}", None),
        ("def f(\n    name: str = 'x'\n)", None),
    ],
)
def test_names(text, name):
    assert headers.read("demo.js", text.encode()).name == name


URL = "https://example.org/owner/name.git"


@pytest.mark.parametrize(
    "pasted",
    [
        f'ql repo {URL} "a_|b\\.js" "" "utils" "dev"',
        f"\ufeffql\trepo\t{URL}  'a_|b\\.js' '' utils dev\r\n",
        f"`ql repo {URL} “a_|b\\.js” “” “utils”\xa0“dev”`",
        f'$ QL Repo {URL} \\\r\n  "a_|b\\.js" "" utils dev # the author\'s favourite',
    ],
)
def test_a_pasted_line_fills_the_form(pasted):
    assert PullCommand.parse(pasted) == PullCommand(
        url=URL, whitelist=r"a_|b\.js", dependencies="utils", branch="dev"
    )


def test_a_line_survives_as_a_command():
    line = PullCommand(
        url=URL, whitelist="it’s|a b", blacklist="#", proxy="http://proxy.test:1", remove=False
    )
    assert PullCommand.from_command(line.command()) == line


@pytest.mark.parametrize(
    ("pasted", "folder"),
    [
        (URL, "owner_name"),
        ("git@example.org:owner/name.git", "owner_name"),
        (f"ql repo https://mirror.test/{URL} '' '' '' dev", "owner_name_dev"),
        ("https://example.org/owner/main/sign.py?token=1", "raw_main_sign.py"),
    ],
)
def test_folders_are_those_of_2x(pasted, folder):
    assert PullCommand.parse(pasted).folder() == folder


@pytest.mark.parametrize(
    ("pasted", "message"),
    [
        ("", "expected a URL"),
        ("ql repo", "expected a URL"),
        (f"ql repo {URL} 'a", "not closed"),
        (f"ql repo {URL}\nql repo {URL}", "more than one"),
        (f"ql repo {URL} '*.js'", "whitelist is not a regular expression"),
        (f"ql repo {URL} '' '' '' '' '' 127.0.0.1:1", "proxy must read like"),
        ("ql repo --upload-pack=x", "url must read like"),
        ("ql repo https://[x/a/b", "malformed host"),
        ("ql raw https://example.org/page", "ends in one of"),
        ("https://mirror.test/https://me:pw@example.org/a/b", "hand its password to a mirror"),
    ],
)
def test_a_bad_line_says_what_is_wrong(pasted, message):
    with pytest.raises(Invalid, match=message):
        PullCommand.parse(pasted).check()


def test_secrets_leave_a_pasted_line():
    line = PullCommand.parse(
        "ql raw https://me:p%40ss@example.org/a.py?sig=1 http://u:p@proxy.test:1"
    )
    assert line.without_secrets() == (
        replace(line, url="https://example.org/a.py", proxy="http://proxy.test:1"),
        Secrets(username="me", password="p@ss", query="sig=1", proxy_login="u:p"),
    )
