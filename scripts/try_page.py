"""Start the installed `spacekit ui` in the current folder, and fetch its pages and assets."""

import subprocess
import sys
from urllib.request import HTTPCookieProcessor, ProxyHandler, build_opener

command = [sys.executable, "-m", "spacekit", "ui", "--port", "0", "--no-open"]
with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
    try:
        link, browser = (
            server.stdout.readline().strip(),
            build_opener(ProxyHandler({}), HTTPCookieProcessor()),
        )
        assert b"house-style" in browser.open(link).read()
        pages = ["agents/support", "memories/customer-notes", "runs", "audit"]
        for path in (*pages, "static/page.css", "static/page.js", "static/icon.svg"):
            assert browser.open(link.partition("?")[0] + path).read()
    finally:
        server.terminate()
print("The page works.")
