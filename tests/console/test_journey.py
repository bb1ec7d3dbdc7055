"""From signing in to a trained model's zip, in Chromium, against local mode and MinIO."""

import re
import zipfile

from playwright.sync_api import expect

from tests.support.programs import Shell, need

SECONDS = 60


def test_the_whole_journey(browser, stack, minio, tmp_path):
    need("bwrap")
    minio.fill("console", {"notes/a.txt": b"first\n", "<b>.txt": b"second\n"})
    lab = Shell(stack.shell.env | {"SILO_ORG": "lab", "SILO_ROOT": str(tmp_path / "root")})
    stack.silo.orgs.create("lab")
    page = browser.new_page(permissions=["clipboard-read", "clipboard-write"])
    page.set_default_timeout(SECONDS * 1000)
    expect.set_options(timeout=SECONDS * 1000)
    requested, complaints = [], []
    page.on("request", lambda request: requested.append(request.url))
    page.on("pageerror", lambda error: complaints.append(error))
    page.on("console", lambda line: "Security Policy" in line.text and complaints.append(line))

    def go(name):
        page.get_by_role("link", name=name, exact=True).first.click()

    def press(name):
        page.get_by_role("button", name=name, exact=True).click()

    def copied(name):
        press(f"Copy {name}")
        expect(page.locator(".copied")).to_be_visible()
        return page.evaluate("navigator.clipboard.readText()")

    page.goto(stack.silo.tokens.console_link())
    press("Organisation menu: default")
    go("lab")
    expect(page.get_by_text("Import your first dataset")).to_be_visible()

    go("New Dataset")
    page.get_by_label("Name (optional)").fill("field notes")
    page.get_by_label("Access Key ID").fill(minio.key_id)
    page.get_by_label("Secret Access Key").fill("not-the-secret")
    page.get_by_label("Endpoint").fill(minio.url)
    page.get_by_label("Bucket Name").fill("console")
    page.keyboard.press("Enter")
    secret = page.get_by_label("Secret Access Key")
    expect(secret).to_have_attribute("aria-invalid", "true")
    expect(secret).to_be_focused()
    expect(secret).to_have_accessible_description(re.compile("secret"))
    expect(page.get_by_label("Name (optional)")).to_have_value("field notes")
    assert "not-the-secret" not in page.content()

    secret.fill(minio.secret)
    press("Import")
    expect(page.locator("#head .state")).to_have_text("stored")
    launch_file = copied("the launch file")
    go("Files")
    expect(page.get_by_role("cell", name="<b>.txt")).to_be_visible()

    go("Clusters")
    page.get_by_label("Name").fill("bench")
    press("Register")
    token = copied("the token")
    go("Datasets")
    go("Cache Dataset")
    page.get_by_label("Dataset", exact=True).select_option(label="field notes@1")
    expect(page.get_by_label(re.compile(r"bench\s+\d+ B to transfer"))).to_be_checked()
    press("Cache Dataset")
    expect(page.locator(".choice .state")).to_have_text("queued")
    agent = lab.start("agent", env={"SILO_CLUSTER_TOKEN": token})
    try:
        expect(page.locator(".choice .state")).to_have_text("available")

        go("Containers")
        page.get_by_label("Name").fill("desk")
        press("Create container")
        page.get_by_label("Mounted Dataset").select_option(index=1)
        press("Mount")
        expect(page.get_by_role("status")).to_contain_text("field notes@1 at /data")
        del lab.env["SILO_CLUSTER_TOKEN"]
        inside = lab.run("container", "start", "desk", "--", "cat", "/data/notes/a.txt")
        assert inside.stdout == "first\n"

        training = "cp /data/notes/a.txt $OUTPUT_PATH/weights"
        (tmp_path / "job.isc").write_text(launch_file.replace("python train.py /data", training))
        lab.run("run", tmp_path / "job.isc", cwd=tmp_path)
    finally:
        agent.terminate()
        agent.wait()

    go("Results")
    expect(page.get_by_role("row", name="my-experiment")).to_contain_text("field notes@1")
    with page.expect_download() as download:
        go("Download zip")
    with zipfile.ZipFile(download.value.path()) as archive:
        [weights] = [name for name in archive.namelist() if name.endswith("/weights")]
        assert archive.read(weights) == b"first\n"

    go("Containers")
    press("Delete")
    expect(page.get_by_role("button", name="Go back")).to_be_focused()
    page.keyboard.press("Escape")
    assert [container["name"] for container in lab.json("container", "list")] == ["desk"]

    page.set_viewport_size({"width": 360, "height": 640})
    for name in ("Datasets", "field notes", "Clusters", "bench", "Results", "Activity", "Members"):
        go(name)
        expect(page.get_by_role("heading", level=1)).to_have_text(name)
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), name
    assert complaints == []
    assert {url for url in requested if not url.startswith(stack.silo.api.url)} == set()
