"""The Scripts page in the browser."""

from playwright.sync_api import expect
from support.browser import PHONE, button, field, fill, link, message, press, settle


def test_scripts_are_uploaded_edited_and_renamed_with_their_line_ends_kept(panel, page, site):
    folder = site.root / "scripts"
    link(page, "Scripts").click()
    files = {"dos.sh": b"\r\necho one\r\n", "mixed.txt": b"a\r\nb\nc\r", "blob": b"\0\xff"}
    chosen = [
        {"name": name, "mimeType": "text/plain", "buffer": data} for name, data in files.items()
    ]
    field(page, "files").set_input_files(chosen)
    press(page, "Upload")
    expect(message(page)).to_have_text("Stored dos.sh, mixed.txt, blob.")
    (folder / "blob").write_text("older")
    (folder / "dos.sh").unlink()
    field(page, "files").set_input_files(chosen)
    panel.expect_refusal(409)
    press(page, "Upload")
    expect(message(page)).to_contain_text("these exist already: mixed.txt, blob")
    assert not (folder / "dos.sh").exists()
    press(page, "Replace them, and store all")
    link(page, "blob").click()
    expect(page.get_by_text("This file is not text")).to_be_visible()
    link(page, "mixed.txt").click()
    press(page, "Save")
    assert {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()} == files

    link(page, "dos.sh").click()
    page.wait_for_url("**/scripts?file=dos.sh")
    fill(page, text=field(page, "text").input_value() + "echo two\n")
    press(page, "Save")
    fill(page, newPath="../outside.sh")
    panel.expect_refusal(400)
    press(page, "Rename")
    expect(message(page)).to_contain_class("bad")
    fill(page, newPath="tools/windows.sh")
    press(page, "Rename")
    script = folder / "tools/windows.sh"
    assert script.read_bytes() == b"\r\necho one\r\necho two\r\n"
    press(page, "Save")
    press(page, "Convert it for Bash")
    assert script.read_bytes() == b"\necho one\necho two\n"

    fill(page, text="mine")
    script.write_text("theirs")
    panel.expect_refusal(409)
    press(page, "Save")
    expect(field(page, "text")).to_have_value("mine")
    assert script.read_text() == "theirs"
    press(page, "Replace theirs with mine")
    assert script.read_text() == "mine"
    script.unlink()
    press(page, "Save")
    expect(message(page)).to_contain_text("moved or deleted")
    assert script.read_text() == "mine"
    press(page, "Delete")
    assert not script.exists()

    for number in range(200):
        (folder / f"tools/{number}.js").touch()
    page.set_viewport_size(PHONE)
    page.reload()
    expect(field(page, "name")).to_be_in_viewport()


def test_a_script_is_tried_and_made_a_task_and_a_failed_trial_is_dismissed(panel, page, site):
    site.ql3("var", "set", "WHO", stdin="you")
    link(page, "Scripts").click()
    fill(page, name="tools/hello.sh")
    press(page, "Create")
    fill(page, text='echo "hello $WHO"; exit 4', variables="WHO")
    press(page, "Save and try")
    expect(page.locator("#log")).to_have_text("hello you")
    expect(page.locator("#run-head .state")).to_have_text("Failed")
    link(page, "Back to the script").click()
    expect(field(page, "variables")).to_have_value("WHO")

    page.goto("")
    press(page, "Dismiss")
    assert site.json("status")["problems"] == []
    page.goto("scripts?file=tools/hello.sh")
    fill(page, text="echo fixed")
    press(page, "Save and try")
    expect(page.locator("#log")).to_have_text("fixed")
    link(page, "Back to the script").click()
    fill(page, text='[[ $WHO ]] && echo "typed for $WHO"')
    press(page, "Save and make a Task")
    press(page, "Create Task")
    assert site.ql3("task", "run", "hello", "--wait").stdout == "typed for you\n"
    tried, made = (site.json("task", "show", task)["options"] for task in ("trial:owner", "hello"))
    for key in ("command", "cwd", "variables", "qinglong", "sandbox"):
        assert made[key] == tried[key]

    page.goto("scripts?file=tools/hello.sh")
    fill(page, newPath="old/")
    panel.expect_refusal(409)
    press(page, "Rename")
    fill(page, text="typed after the question")
    panel.agrees = False
    press(page, "Move it anyway")
    expect(field(page, "text")).to_have_value("typed after the question")
    assert (site.root / "scripts/tools/hello.sh").exists()


def test_the_editor_indents_saves_by_key_and_loses_no_typing(any_panel):
    page = any_panel.enter()
    page.goto("scripts")
    fill(page, name="a.py")
    press(page, "Create")
    text = field(page, "text")

    def keys(*names):
        for name in names:
            page.keyboard.press(name)
        settle(page)

    text.click()
    page.keyboard.type("if 1:\n")
    keys("Tab")
    page.keyboard.type("x = 1\ny = (")
    expect(text).to_have_value("if 1:\n    x = 1\n    y = (")
    assert page.locator(".line-numbers").inner_text() == "1\n2\n3"
    keys("Control+a", "Tab")
    expect(text).to_have_value("    if 1:\n        x = 1\n        y = (")
    keys("Shift+Tab", "Control+End", "Shift+Tab", "Control+s")
    expect(message(page)).to_contain_text("Saved a.py. Line 3 has an error")
    button(page, "Go to line 3").click()
    page.keyboard.type("y = 2")
    keys("Control+s")
    expect(message(page)).to_have_text("Saved a.py. No syntax error was found.")
    keys("Control+z", "Escape", "Tab")
    expect(button(page, "Save")).to_be_focused()
    expect(text).not_to_have_value("if 1:\n    x = 1\ny = 2")

    text.evaluate("area => { area.value = 'x\\n'.repeat(3000) }")
    text.focus()
    keys("Control+a", "Tab")
    assert text.input_value() == "    x\n" * 3000
    keys("Control+End", "Enter", "Enter")
    below = text.evaluate("area => area.scrollHeight - area.clientHeight - area.scrollTop")
    assert below <= 2

    # What is typed while a save is under way is not saved by it, so Rename asks.
    held = []
    page.route("**/scripts/save", lambda route: held.append(route), times=1)
    text.fill("sent = 1")
    with page.expect_request("**/scripts/save"):
        page.keyboard.press("Control+s")
    text.fill("later = 1")
    held[0].continue_()
    settle(page)
    any_panel.agrees = False
    press(page, "Rename")
    assert ["is not saved" in question for question in any_panel.questions] == [True]

    fill(page, variables="no-such-name!")
    press(page, "Save and try")
    expect(message(page)).to_contain_text("Saved a.py, but the trial did not start")
    text.fill("last = 1")
    press(page, "Save")
    page.reload()
    expect(text).to_have_value("last = 1")
    assert len(any_panel.questions) == 1
