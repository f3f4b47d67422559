import compileall
import gc
import importlib
import os
import shutil
import signal
import sys
import tempfile
from contextlib import ExitStack, closing

import pytest
from hypothesis import HealthCheck, settings

from spacekit import Space
from spacekit.definitions.catalog import Catalog
from spacekit.definitions.sources.folder import FolderSource
from spacekit.runtime.auto_pruning import AutoPruner
from spacekit.runtime.instance import Instance
from spacekit.search.embedder import embedder_for
from spacekit.search.onnx.embedder import DEFAULT_MODEL
from spacekit.store.drivers.location import database_at
from tests.mock_openai import MockOpenAI
from tests.postgres import Server
from tests.support import BIN, REPOSITORY, SAMPLE, Clock, KnowsNoLanguage, write_files

# The libraries under test must not report anywhere, or look for updates.
os.environ.update(
    HF_HUB_DISABLE_TELEMETRY="1",
    HF_HUB_DISABLE_UPDATE_CHECK="1",
    LANGSMITH_TRACING="false",
    OPENAI_AGENTS_DISABLE_TRACING="1",
    ORT_DISABLE_TELEMETRY="1",
    PYDANTIC_AI_NO_VERSION_CHECK="1",
    SE_AVOID_STATS="true",
)

importlib.import_module(
    "huggingface_hub.constants"
)  # It reads its settings once, so before a test's.

# A shell ignores Ctrl-C in a job that it starts with `&`, and the job's children inherit that.
# Tests that press Ctrl-C would then wait for good.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck
)
settings.load_profile("seeded")

# `make test-quick` leaves out the tests that have any of these markers.
MARKERS = {
    "postgres": "needs a PostgreSQL server",
    "server": "starts an HTTP or MCP server",
    "browser": "needs a browser",
    "model": "needs the default embedding model, and may download it",
    "slow": "a fuzzer, or any test that takes a second or more",
}
# A test gets a marker by using one of these fixtures, directly or through another.
MARKER_OF_FIXTURE = {
    "postgres": "postgres",
    "served": "server",
    "server": "server",
    "browser": "browser",
    "driver": "browser",
    "default_model": "model",
}


def can_hold_tests(folder):
    """Whether tests can write there, run what they wrote, and find room. Containers may differ."""
    return (
        os.access(folder, os.W_OK)
        and not os.statvfs(folder).f_flag & os.ST_NOEXEC
        and shutil.disk_usage(folder).free > 2 * 1024**3
    )


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config):
    for name, meaning in MARKERS.items():
        config.addinivalue_line("markers", f"{name}: {meaning}")
    # On a disk, tests of SQLite mostly wait for fsync. They kill processes, not the machine, so
    # their files can be in memory. `--basetemp FOLDER` keeps them on a disk, and after the run.
    if not config.option.basetemp and sys.platform == "linux" and can_hold_tests("/dev/shm"):
        config.option.basetemp = folder = tempfile.mkdtemp(prefix="spacekit-", dir="/dev/shm")
        config.add_cleanup(lambda: shutil.rmtree(folder, ignore_errors=True))


def pytest_itemcollected(item):
    for fixture, marker in MARKER_OF_FIXTURE.items():
        if fixture in item.fixturenames:
            item.add_marker(marker)


def pytest_sessionstart(session):
    """Compile spacekit, or under PYTHONDONTWRITEBYTECODE each new process does it again."""
    if not hasattr(session.config, "workerinput"):  # Once, and not in each xdist worker.
        compileall.compile_dir(REPOSITORY / "spacekit", quiet=2)


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Keep the garbage collector off the SDKs that tests import: a pass takes it a second."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.fixture(autouse=True)
def plain_environment(monkeypatch):
    """Keep the developer's own settings out of the tests."""
    own = "SPACEKIT_", "GIT_", "OPENAI_API_", "OPENAI_BASE_", "ANTHROPIC_"
    for name in [name for name in os.environ if name.startswith(own)]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PATH", f"{BIN}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    for role in ("AUTHOR", "COMMITTER"):
        monkeypatch.setenv(f"GIT_{role}_NAME", "Test Author")
        monkeypatch.setenv(f"GIT_{role}_EMAIL", "author@example.com")


def embedder_or_stand_in(choice):
    embedder = embedder_for(choice)
    return KnowsNoLanguage() if embedder is embedder_for(DEFAULT_MODEL) else embedder


@pytest.fixture(autouse=True)
def no_model_unless_asked(request, monkeypatch):
    """Only a test with the marker `model` loads the real one. Other reads go by keyword.

    In this process the default model knows no language, and a new process cannot get it.
    """
    if not request.node.get_closest_marker("model"):
        monkeypatch.setattr("spacekit.runtime.instance.embedder_for", embedder_or_stand_in)
        monkeypatch.setenv("HF_HUB_CACHE", os.devnull)
        monkeypatch.setenv("HF_HUB_OFFLINE", "1")
        monkeypatch.setenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1")


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def only_prune_deletes(monkeypatch):
    """What is due stays in the store, as it does while no process writes."""
    monkeypatch.setattr(AutoPruner, "after_write", lambda *_: None)


@pytest.fixture
def server():
    """A mock of a model's server."""
    with MockOpenAI() as server:
        yield server


@pytest.fixture
def default_model():
    """The folder of the real model, which is downloaded if it is not in the cache."""
    from spacekit.search.onnx.model_files import files_of

    files = files_of(DEFAULT_MODEL)
    files.weights()
    return files.folder


@pytest.fixture
def root(tmp_path):
    """An empty folder for a Space."""
    (tmp_path / "space").mkdir()
    return tmp_path / "space"


@pytest.fixture
def sample(tmp_path):
    ignore = shutil.ignore_patterns(".spacekit")
    return shutil.copytree(SAMPLE, tmp_path / "sample_space", ignore=ignore)


@pytest.fixture(scope="session")
def postgres():
    """This process's PostgreSQL server. A test that stops it starts it again."""
    with Server() as server:
        yield server


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.postgres)])
def store(request, tmp_path):
    """The location of a new store, of each kind in turn."""
    if request.param == "postgres":
        return request.getfixturevalue("postgres").new_store()
    return str(tmp_path / "store.db")


@pytest.fixture
def open_space(root, store, clock):
    """Write files into `root`, and open it on the test's store and clock."""
    with ExitStack() as stack:

        def opener(files=None, **options):
            write_files(root, files or {})
            return stack.enter_context(Space.open(root, store, clock=clock, **options))

        yield opener


@pytest.fixture
def instance(root, store, clock):
    """What `open_space` opens, as the parts of the runtime take it."""
    catalog, database = Catalog(FolderSource(root)), database_at(store, root)
    with closing(Instance("default", catalog, database, clock)) as instance:
        yield instance
