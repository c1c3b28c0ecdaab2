"""Open a report in headless Chromium: it renders, sorts, fits a phone, requests nothing and shows a hostile name as text.

Usage: in_browser.py PLAN_BINARY. It needs Playwright's Python package, and chromium on PATH.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

PLAN = Path(sys.argv[1]).resolve()
HOSTILE = "</title></svg><img src=//127.0.0.1:9/x onerror=alert(1)>'&amp;"
OFFLINE = "--disable-gpu --disable-quic --disable-background-networking --disable-component-update --disable-sync"

CAMPAIGN = f"""
campaign "{HOSTILE}" {{ note "{HOSTILE}" }}
engine "e" kind="llama.cpp" path="."
model "{HOSTILE}" path="weights"
model "plain" path="weights"
phase "{HOSTILE}" {{
    workload "bench"; engine "e"; model "{HOSTILE}" "plain"; launches 2; repetitions 1; gen-tokens 10
    telemetry-interval "10ms"
    case "a" {{ threads 1; env STEP_NS="1000000000" }}
    case "b" {{ threads 2; env STEP_NS="100000000" }}
    case "c" {{ threads 4; env STEP_NS="5000000000" }}
    case "d" {{ threads 8; env FAULT="load" }}
    skip model="plain"
}}
"""


def report(folder):
    shutil.copy("tests/fixtures/llama-bench.sh", folder / "llama-bench")
    (folder / "llama-bench").chmod(0o755)
    for name, content in {"help.txt": "--no-warmup", "weights": "weights", "plan.kdl": CAMPAIGN}.items():
        (folder / name).write_text(content)
    options = {"cwd": folder, "env": {**os.environ, "PLAN_CACHE": str(folder / "cache")}}
    assert subprocess.run([PLAN, "run", "--out", "run"], capture_output=True, **options).returncode == 1
    subprocess.run([PLAN, "report", "run", "--out", "page.html"], check=True, **options)
    return (folder / "page.html").as_uri()


def check(browser, address, width, scheme):
    page = browser.new_page(viewport={"width": width, "height": 800}, color_scheme=scheme)
    requests, trouble = [], []
    page.on("request", lambda request: requests.append(request.url))
    for event in ["dialog", "pageerror", "console"]:
        page.on(event, lambda what: trouble.append(what))
    page.goto(address)

    assert page.title() == page.inner_text("h1") == HOSTILE and page.locator("img").count() == 0
    decode = page.locator("article", has_text="Decode").inner_text()
    assert "100.0 ± 0.0" in decode and "real lead" in decode, decode
    assert page.locator(".plot .mark").first.bounding_box()["width"] > 3 and page.locator(".strip").last.is_visible()

    header = page.locator(".cases > thead th", has_text="tg10")
    column = header.evaluate("header => header.cellIndex")
    cells = page.locator(f".cases > tbody > tr:first-child > td:nth-child({column + 1})")
    for order in [["2.00", "10.00", "100.0"], ["100.0", "10.00", "2.00"]]:
        header.click()
        assert [text.split()[0] for text in cells.all_inner_texts()] == order + ["-"] * 5, cells.all_inner_texts()

    command = page.locator("tbody.failed pre")
    assert not command.is_visible()
    page.locator("header a.failed").click()
    command.wait_for()
    assert "-t 8" in command.inner_text()
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert requests == [address] and not trouble, (requests, trouble)
    return page.evaluate("getComputedStyle(document.body).backgroundColor")


with tempfile.TemporaryDirectory() as name, sync_playwright() as playwright:
    uri = report(Path(name))
    chromium = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE.split())
    assert check(chromium, uri, 1280, "light") != check(chromium, uri, 360, "dark")
print("in_browser: ok")
