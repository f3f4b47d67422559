"""`/metrics`, `/healthz` and the log of requests. None of them has a user's words."""

import asyncio
import logging
import os
from collections.abc import Iterator
from concurrent.futures import Future

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CollectorRegistry, Histogram, generate_latest, multiprocess
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4
from prometheus_client.registry import Collector

from spacekit import Space, SpacekitError
from spacekit.admin.reports.stats import Stats
from spacekit.runtime.instance import log
from spacekit.server import replies
from spacekit.server.access import router_for
from spacekit.server.own_thread import on_own_thread
from spacekit.server.problems import DOCUMENTED, json_response

view, anyone = ROUTERS = router_for("view", "view", "manage"), APIRouter(tags=["anyone"])

_requests = logging.getLogger("spacekit.requests")

_GAUGES = {
    "entries": ("entries", "Live entries."),
    "overlays": ("overlays", "Overlays with a live entry."),
    "past_budget": ("overlays_past_budget", "Overlays of which a prompt leaves entries out."),
    "near_max_entries": ("overlays_near_max_entries", "Overlays with 90% of max_entries or more."),
    "proposals": ("proposals_waiting", "Proposals that wait for a person."),
    "oldest_proposal_seconds": ("oldest_proposal_seconds", "The age of the oldest of those."),
    "refusals": ("refusals_last_hour", "Refused calls."),
    "failed_reads": ("failed_reads_last_hour", "Reads of a memory that failed."),
    "empty_searches": ("empty_searches_last_hour", "Searches with no hit."),
}
"""For each field of a memory's figures, its metric and what that means."""
_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)
_HEALTH_SECONDS = 0.75
"""A probe usually waits for one."""


class Monitor:
    def __init__(self, space: Space) -> None:
        self._space = space
        self._seconds = Histogram(
            "spacekit_request_seconds",
            "How long requests took.",
            ("method", "route", "status"),
            registry=None,
            buckets=_BUCKETS,
        )

    def note_request(
        self, method: str, route: str, status: int, seconds: float, run: str | None
    ) -> None:
        """`route` is the pattern, since a path or a query can hold a user's words."""
        self._seconds.labels(method, route, status).observe(seconds)
        _requests.info("%s %s %d %.0fms run=%s", method, route, status, seconds * 1000, run or "-")

    def exposition(self) -> bytes:
        registry = CollectorRegistry()
        if os.getenv("PROMETHEUS_MULTIPROC_DIR"):  # Each worker has written its times there.
            multiprocess.MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
        else:
            registry.register(self._seconds)
        registry.register(_StoreFigures(self._space.store.stats(since="1h")))
        return generate_latest(registry)


class _StoreFigures(Collector):
    def __init__(self, stats: Stats) -> None:
        self._stats = stats

    def collect(self) -> Iterator[GaugeMetricFamily]:
        stats = self._stats
        yield GaugeMetricFamily("spacekit_store_bytes", "The store's size.", stats.store_bytes)
        yield GaugeMetricFamily(
            "spacekit_overdue_records", "Hidden, and not yet deleted.", stats.overdue
        )
        for field, (name, meaning) in _GAUGES.items():
            gauge = GaugeMetricFamily(f"spacekit_{name}", meaning, labels=["memory"])
            for one in stats.memories:
                gauge.add_metric([one.memory], getattr(one, field) or 0)
            if field == "refusals":
                gauge.add_metric([""], stats.other_refusals)
            yield gauge


@view.get(
    "/metrics",
    response_class=Response,
    responses={200: {"content": {PlainTextResponse.media_type: {"schema": {"type": "string"}}}}},
)
def metrics(request: Request) -> Response:
    """The store's figures and the times of requests, for Prometheus."""
    return Response(request.app.state.monitor.exposition(), media_type=CONTENT_TYPE_PLAIN_0_0_4)


@anyone.head("/healthz", include_in_schema=False)
@anyone.get(
    "/healthz",
    response_model=replies.HealthReply,
    responses={503: {"model": replies.HealthReply}, "4XX": DOCUMENTED["4XX"]},
)
async def health(request: Request) -> Response:
    """Whether the server can serve a write. It answers within a second."""
    is_well = await request.app.state.health.is_well()
    return json_response({"ok": is_well}, 200 if is_well else 503)


class Health:
    """Whether the server can serve a write, answered in time for a probe.

    One check runs at a time, on a thread that no request can hold. Probes share its result.
    """

    def __init__(self, space: Space) -> None:
        self._space = space
        self._check: Future[None] | None = None

    async def is_well(self) -> bool:
        if not self._check or self._check.done():
            self._check = on_own_thread(self._space.startup.ping)
        try:
            await asyncio.wait_for(asyncio.wrap_future(self._check), _HEALTH_SECONDS)
        except TimeoutError:
            log.error("The store has not taken a write in %g seconds.", _HEALTH_SECONDS)
            return False
        except SpacekitError as error:
            log.error("%s", error)
            return False
        return True
