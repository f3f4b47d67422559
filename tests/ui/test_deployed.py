"""The page as a team would run it: on PostgreSQL, with hybrid search, behind nginx with TLS."""

import socket
import subprocess
import time
from contextlib import contextmanager, suppress

import pytest
from playwright.sync_api import expect

from tests.page import base_of, program
from tests.ui.support import CONTRACT, NOTES, expect_done, note, press, propose, start_adding

HOST = "memory.localhost"
"""Chromium takes every name under `localhost` for loopback. The page does not."""
TEMPORARY = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
CONFIGURATION = """
daemon off; master_process off; pid nginx.pid; events {{}}
http {{
  access_log off; {temporary}
  server {{
    listen 127.0.0.1:{port} ssl; ssl_certificate cert.pem; ssl_certificate_key key.pem;
    location / {{
      proxy_pass {upstream};
      proxy_set_header Host $http_host;
      proxy_set_header X-Forwarded-Proto $scheme;
    }}
  }}
}}
"""


@contextmanager
def proxied(link, folder):
    """Yields the link as it is behind the proxy."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    certificate = (
        f"req -x509 -newkey rsa:2048 -nodes -subj /CN={HOST} -keyout key.pem -out cert.pem"
    )
    subprocess.run(["openssl", *certificate.split()], cwd=folder, check=True, capture_output=True)
    temporary = " ".join(f"{name}_temp_path {name};" for name in TEMPORARY)
    settings = CONFIGURATION.format(port=port, upstream=base_of(link), temporary=temporary)
    (folder / "nginx.conf").write_text(settings)
    command = [program("nginx"), "-p", folder, "-c", "nginx.conf", "-e", "stderr"]
    with subprocess.Popen(command) as nginx:
        try:
            while not is_listening(port):
                assert nginx.poll() is None
                time.sleep(0.05)
            yield link.replace(base_of(link), f"https://{HOST}:{port}")
        finally:
            nginx.terminate()


def is_listening(port):
    with suppress(ConnectionRefusedError), socket.create_connection(("127.0.0.1", port)):
        return True
    return False


@pytest.mark.postgres
@pytest.mark.parametrize("store", ["postgres"], indirect=True)
def test_behind_a_tls_proxy(browser, served, space, sample, store, tmp_path, default_model):
    space.edit.attach("support", "customer-notes", options={"mode": "hybrid"})
    note(space, "Pays by direct debit.")
    with (
        served("--space", sample, "--store", store, "--allowed-host", HOST) as (direct, _),
        proxied(direct, tmp_path) as link,
        browser.new_context(base_url=base_of(link), ignore_https_errors=True) as tabs,
    ):
        (page := tabs.new_page()).goto(link)
        assert [cookie["secure"] for cookie in tabs.cookies()] == [True]
        page.goto(NOTES)
        start_adding(page, "Owns a puppy.")
        press(page, "Add entry")
        expect_done(page, "added")
        page.get_by_label("What would support recall?").fill("dog")
        press(page, "Search")
        with space.run("support", CONTRACT) as run:
            hits = [hit.text for hit in run.recall("dog")]
        assert hits[0] == "Owns a puppy.", "found by its meaning"
        expect(page.locator("#search li .text")).to_have_text(hits)
        propose(space, "Moves in May.")
        page.get_by_role("link", name="Review 1").click()
        press(page, "Approve")
        expect_done(page, "Approved: “Moves in May.”")
        expect(page).to_have_url(f"{base_of(link)}/review")
        assert page.goto(link.replace(HOST, "other.localhost")).status == 403
