"""`POST /v1/learn`."""

import threading
from concurrent.futures import ThreadPoolExecutor, wait

import pytest

from tests.mock_openai import Failure, answer
from tests.server.support import of, serving
from tests.server.test_processes import until
from tests.support import cli, texts

pytestmark = pytest.mark.server


def said(user, text):
    return of(user) | {"messages": [{"role": "user", "parts": [{"type": "text", "text": text}]}]}


def test_it_answers_as_the_command_does(served, tokens, server):
    server.replies += [
        Failure(400, "No, org-acme."),
        answer(remember=[{"text": "Lives in Lisbon."}]),
    ]
    failed, learned, again = (
        served(tokens.service, "POST /v1/learn", said("ann", "I moved.")) for _ in range(3)
    )
    assert "HTTP 400" in failed["failures"][0] and str(server.server_port) not in str(
        failed["failures"]
    )
    assert "org-acme" not in str(failed) and "org-acme" in served.log()
    assert again["duplicates"] == learned["added"] != [] and learned["input_tokens"] == 100
    for more in ({"model": "other"}, {"base_url": server.url}):
        served(tokens.service, "POST /v1/learn", said("ann", "Hi.") | more, 400)
    assert len(server.requests) == 2


def test_without_a_model_it_says_how_to_turn_it_on(tokens, root, store):
    with serving(root, store) as served:
        error = served(tokens.service, "POST /v1/learn", said("ann", "Hi."), 422)["error"]
    assert "--model" in error["help"]
    assert "OPENAI_API_KEY" in cli("serve", "--model", "openai:x", cwd=root, code=1).stderr


def test_a_slow_model_holds_up_no_other_request(served, tokens, server):
    thinking, users = threading.Event(), range(50)  # More than other requests have threads.
    server.replies += [[thinking, answer()] for _ in users]
    with ThreadPoolExecutor(len(users)) as threads:
        calls = [
            threads.submit(served, tokens.service, "POST /v1/learn", said(n, "Hi.")) for n in users
        ]
        try:
            until(lambda: len(server.requests) == len(users))
            served(tokens.service, "POST /v1/remember", of(0) | {"text": "Meanwhile."})
            assert not any(call.done() for call in calls)
        finally:
            thinking.set()
        assert not any(call.result()["failures"] for call in calls)


def test_of_two_calls_for_one_user_the_later_sees_the_earliers_changes(
    served, tokens, space, server, root, store
):
    def correct(request):
        [entry] = server.data()["entries"]
        return answer(remember=[{"text": "Lives in Porto.", "replaces": [entry["id"]]}])

    thinking = threading.Event()
    server.replies += [[thinking, answer(remember=[{"text": "Lives in Lisbon."}])], correct]
    with (
        serving(root, store, "--model", "mock", "--base-url", server.url) as replica,
        ThreadPoolExecutor() as threads,
    ):
        first = threads.submit(served, tokens.service, "POST /v1/learn", said("ann", "Lisbon."))
        until(lambda: server.requests)
        second = threads.submit(replica, tokens.service, "POST /v1/learn", said("ann", "Porto."))
        assert not wait([second], 1).done
        thinking.set()
        assert first.result()["added"] and second.result()["replaced"]
    assert texts(space.store.entries()) == ["Lives in Porto."]
