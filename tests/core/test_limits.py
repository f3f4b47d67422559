"""Each stated limit just below and just above, and text that could take quadratic time.

The caps are several times what the work needs, and far below what quadratic growth would take.
"""

import io
import json
import multiprocessing
import re
import resource
import sys
import zipfile
from contextlib import suppress

import pytest

from benchmarks import oversized
from spacekit import Space, SpacekitError
from spacekit.admin.transfer import export_format
from spacekit.core import credentials, limits
from spacekit.definitions.catalog import parse_agent, parse_memory
from spacekit.definitions.content import check_misplaced
from spacekit.definitions.document import split_document
from spacekit.definitions.findings import FileError, Report, errors
from spacekit.definitions.globs import any_matches
from spacekit.runtime.entries.escaping import escape_marks
from spacekit.runtime.tracing.timeline import describe
from spacekit.search.passages import passages
from tests.stocked import exported
from tests.support import GITHUB_TOKEN, WRITER, notes_space, prompt_of, remember, write_files

MB = 1024 * 1024
NOTES, AGENT = "memory/notes.memory.md", "agents/a.agent.md"
EXAMPLES = "---\nkind: examples\n---\n"


def under_caps(work, arguments, seconds):
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds))
    if sys.platform == "linux":  # macOS takes no cap on memory.
        resource.setrlimit(resource.RLIMIT_AS, (600 * MB, 600 * MB))
    work(*arguments)


def capped(work, *arguments, seconds=20):
    """Call `work` in a new process, under a cap on memory and on CPU time."""
    spawn = multiprocessing.get_context("spawn")
    child = spawn.Process(target=under_caps, args=(work, arguments, seconds))
    child.start()
    child.join()
    assert child.exitcode == 0


def codes(findings):
    return {finding.code for finding in errors(findings)}


def header(yaml, parse=parse_memory):
    return codes(parse("a", f"---\n{yaml}\n---\n".encode()).findings)


def aliases(levels):
    """YAML that grows tenfold with each level."""
    lists = [f"k{n + 1}: &k{n + 1} [{', '.join([f'*k{n}'] * 10)}]" for n in range(levels)]
    return "{" + ", ".join(["k0: &k0 x", *lists]) + "}"


def file_sizes(root):
    with Space.open(write_files(root, notes_space()), ":memory:") as space:
        for path in (NOTES, AGENT):
            start = WRITER if path == AGENT else ""
            write_files(root, {path: (start + "Some text.\n" * MB)[: 5 * MB]})
            assert not codes(space.validate())
            assert len(prompt_of(space)) > 5 * MB
            for size in (5 * MB + 1, 2048 * MB):
                with (root / path).open("r+b") as file:
                    file.truncate(size)
                assert codes(space.validate()) == {"limit"}
                with pytest.raises(SpacekitError, match="5 MB"):
                    prompt_of(space)
            write_files(root, notes_space())


def test_the_size_of_a_file(root):
    capped(file_sizes, root)


def frontmatter_sizes():
    assert not header("a: ".ljust(64 * 1024 - 1, "x"))
    assert header("a: ".ljust(64 * 1024, "x")) == {"limit"}
    assert not header("a: " + "[" * 31 + "]" * 31)
    assert header("a: " + "[" * 32 + "]" * 32) == header("a: " + "[" * 60_000) == {"limit"}
    deep = "a: &a " + "[" * 30 + "]" * 30
    assert not header(deep + "\nb: [*a]")
    assert header(deep + "\nb: [[*a]]") == {"limit"}
    assert not header(aliases(4))
    assert header(aliases(5)) == header(aliases(30)) == {"limit"}


def test_the_size_and_depth_of_frontmatter():
    capped(frontmatter_sizes)


def crowded_settings():
    inputs, fields = (", ".join(f"{word}{n}" for n in range(3000)) for word in ("in", "on"))
    agent = f"inputs: [{inputs}]\nmemory: {{read: {{name: a, fields: {{{fields}}}}}}}"
    assert "unknown-input" in header(agent, parse_agent)
    blocks = (f"## {n}\n```yaml\nmetadata: {aliases(4)}\n```\nText.\n" for n in range(5000))
    assert codes(parse_memory("a", "".join([EXAMPLES, *blocks]).encode()).findings) == {"limit"}
    assert len(parse_memory("a", (EXAMPLES + "## A\n" * 5000).encode()).findings) < 1100


@pytest.mark.slow
def test_settings_cost_no_more_than_their_size():
    capped(crowded_settings)


@pytest.mark.parametrize(
    ("yaml", "most", "parse"),
    [
        ("max_entries: %d", 1_000_000, parse_memory),
        ("retention_days: %d", 36_500, parse_memory),
        ("memory: {read: {name: a, limit: %d}}", 1_000, parse_agent),
    ],
)
def test_the_range_of_a_setting(yaml, most, parse):
    assert header(yaml % 1, parse) == header(yaml % most, parse) == set()
    assert header(yaml % 0, parse) == header(yaml % (most + 1), parse) == {"bad-setting"}


@pytest.fixture
def space(root):
    files = notes_space("scope: []\nmax_entries: 2\nretention_days: 36500")
    with Space.open(write_files(root, files), ":memory:") as space:
        yield space


def test_the_length_and_number_of_entries(space):
    with pytest.raises(SpacekitError, match="16,000"):
        remember(space, "😀" * 16_001)
    entry = remember(space, "😀" * 16_000).entry
    assert (len(entry.text), (entry.expires - entry.time).days) == (16_000, 36_500)
    remember(space, "The second.")
    with pytest.raises(SpacekitError, match="max_entries"):
        remember(space, "The third.")
    assert len(space.store.entries()) == 2


def test_the_hits_of_a_recall(space):
    with space.run("a") as run:
        assert run.recall("seed", limit=1000)
        with pytest.raises(SpacekitError, match="1,000"):
            run.recall("seed", limit=1001)


@pytest.mark.parametrize(
    "use",
    [
        lambda space, name: remember(space, "A fact.", key=name),
        lambda space, name: remember(space, "A fact.", session=name),
        lambda space, name: remember(space, "A fact.", context={"user": name}),
        lambda space, name: remember(space, "A fact.", context={name: "ann"}),
        lambda space, name: remember(space.for_instance(name), "A fact."),
    ],
    ids=["key", "session", "context value", "context key", "instance"],
)
def test_the_length_of_a_name(space, use):
    assert use(space, "é" * 256).outcome == "added"
    with pytest.raises(SpacekitError, match="256"):
        use(space, "é" * 257)


def test_the_length_of_a_memorys_name():
    assert not header("memory: {read: %s}" % ("a" * 256), parse_agent)
    assert header("memory: {read: %s}" % ("a" * 257), parse_agent) == {"bad-name"}


@pytest.mark.parametrize(("limit", "named"), [("BUNDLE_FILES", "files"), ("BUNDLE_BYTES", "1 GB")])
def test_packing_and_opening_meet_the_same_limit(space, root, tmp_path, monkeypatch, limit, named):
    """With the limits lowered, since a bundle of the real size takes a minute to make."""
    sizes = [path.stat().st_size for path in root.rglob("*.md")]
    most, bundle = len(sizes) if named == "files" else sum(sizes), tmp_path / "space.zip"
    monkeypatch.setattr(limits, limit, most)
    space.pack(bundle)
    Space.open(bundle, ":memory:").close()
    monkeypatch.setattr(limits, limit, most - 1)
    with pytest.raises(SpacekitError, match=named):
        space.pack(bundle)
    with pytest.raises(SpacekitError, match=named):
        Space.open(bundle, ":memory:")


def declared_sizes(bundle):
    for surplus, refusal in ((0, "does not match|is not JSON"), (1, "1 GB")):
        with zipfile.ZipFile(bundle, "w") as archive:
            archive.writestr("manifest.json", "")
            for number in range(256):
                archive.writestr(f"memory/{number}.memory.md", "")
                archive.filelist[-1].file_size = 4 * MB + surplus * (number == 0)
        with pytest.raises(SpacekitError, match=refusal):
            Space.open(bundle, ":memory:")


def test_a_bundle_is_refused_by_the_size_it_declares(tmp_path):
    capped(declared_sizes, tmp_path / "space.zip")


def long_lines(path):
    head, *rest = (
        json.dumps(export_format.HEADER),
        json.dumps({"record": "footer", "counts": dict.fromkeys(export_format.TABLES, 0)}),
    )
    with Space.open_store(":memory:") as space:
        for ending in ("\n", "\r\n"):
            path.write_text(ending.join([head.ljust(64 * MB), *rest]), newline="")
            with path.open(newline="") as file:
                assert not any(space.store.import_(file).values())
        with pytest.raises(SpacekitError, match=r"line 1\. .*64 MB"):
            space.store.import_([head.ljust(64 * MB + 1), *rest])
        with path.open("w+") as file, pytest.raises(SpacekitError, match="64 MB"):
            file.write(head.ljust(65 * MB))
            file.truncate(2048 * MB)
            file.seek(0)
            space.store.import_(file)
    path.unlink()


@pytest.mark.slow
def test_the_length_of_an_imported_line(tmp_path):
    capped(long_lines, tmp_path / "export.jsonl")


def test_an_export_fails_rather_than_write_a_line_that_no_import_takes(space, monkeypatch):
    with space.run("a", session="chat") as run:
        run.session.append("x" * 30_000)
    text = exported(space)
    number = len(text.splitlines()) - 1
    monkeypatch.setattr(export_format, "LINE_CHARACTERS", 10_000)
    assert space.store.import_(io.StringIO(text))["skipped"] == number - 1
    monkeypatch.setattr(export_format, "LONG_LINE_CHARACTERS", 20_000)
    with pytest.raises(SpacekitError, match=r"Line \d+ would be past"):
        exported(space)
    with pytest.raises(SpacekitError, match=rf"line {number}\. .*1 GB"):
        space.store.import_(io.StringIO(text))


@pytest.mark.parametrize(
    ("inputs", "cut"),
    [
        ({"q": "x" * (64 * 1024 - 1)}, False),
        ({"q": "x" * 64 * 1024}, True),
        ({"q": "я" * 1_000_000}, True),
        ({"q": "\ud83d" * 100_000}, True),
        ({f"{number:x<100}": "" for number in range(1_000)}, True),
        ({"q": "x " * (32 * 1024 - 10) + GITHUB_TOKEN}, False),
    ],
    ids=["at the limit", "past it", "Cyrillic", "surrogates", "many", "a credential at the cut"],
)
def test_a_trace_keeps_64_kb_of_the_inputs_and_says_that_it_cut_them(space, inputs, cut):
    with space.run("a", inputs=inputs) as run:
        started = space.traces.events(run.id)[0]
    kept = "".join(name + value for name, value in started["inputs"].items())
    assert len(kept.encode()) <= 64 * 1024 and "ghp_" not in kept
    assert started.get("inputs_cut", False) == cut == ("64 KB" in str(describe(started)))
    assert cut or started["inputs"]["q"].startswith(inputs["q"][:65_000])


def fences(text):
    with suppress(FileError):
        split_document(text)


def misplaced(text):
    check_misplaced(split_document(f"Text.\nscope: a\n{text}"), ("scope",), Report(NOTES))


def seed(text):
    passages(parse_memory("a", f"{EXAMPLES}Text.\n\n{text}".encode()).value())


def shapes(starts, units):
    return [(start, unit) for start in starts for unit in units]


GAPS = (" ", "\t", "\n", " \n")
PREFIXES = sorted({rule.prefix for rule in credentials.RULES})
OPENINGS = (
    "PRIVATE KEY-----",
    "://a:",
    "?password=",
    "ecret_access_key=",
    "ghp_",
    "xoxb-",
    "eyJaaaaaaaa.",
)
REPETITIVE = {
    credentials.redact: shapes([""], [p + gap for p in (*PREFIXES, *OPENINGS) for gap in ("", " ")])
    + shapes(OPENINGS, (*GAPS, "a", "a@", "A" * 16 + "\n")),
    escape_marks: shapes(["", "<"], (*GAPS, "<", "< ", "</", "/", "<entry", "\u200b")),
    misplaced: shapes(["", "--", "-- yaml", "\nscope"], (*GAPS, "-", "a", "\nscope: a b")),
    fences: shapes(["", "---", "---\n", "---\n---"], (*GAPS, "-", "\n--", "#", "\n--- a")),
    seed: shapes(
        [""],
        ("> # a\nb\n", "> ```\nb\n", "[a\n", "|a" * 200 + "\n" + "|-" * 200 + "\na" * 300 + "\n\n"),
    ),
}
"""For each check, how its texts start, and what they then repeat."""


def repeat(check, size):
    for start, unit in REPETITIVE[check]:
        check(start + unit * (size // len(unit)) + "x\n")


@pytest.mark.slow
@pytest.mark.parametrize("check", REPETITIVE, ids=lambda check: check.__name__)
def test_repetitive_text_takes_no_quadratic_time(check):
    capped(repeat, check, 100_000)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="It reads /proc.")
def test_each_oversized_input_is_refused_with_little_memory(tmp_path):
    refusals = [*oversized.of_commands(tmp_path), *oversized.of_requests(tmp_path)]
    for one in refusals:
        assert re.search(
            "limit|at most|more than|not (valid|JSON|UTF-8)|no argument|Validation error|a single",
            one.said,
        ), one
        assert "Traceback" not in one.said and "server_error" not in one.said, one
    assert max(one.megabytes for one in refusals[len(oversized.COMMANDS) :]) < oversized.MEGABYTES


def globs_that_could_backtrack():
    assert not any_matches(("**/a/" * 12 + "b",), ["a/" * 40 + "c"])
    assert not any_matches(("*a" * 400 + "b", "**/a/" * 190 + "b"), ["a" * 4000, "a/" * 2000 + "c"])


def test_no_glob_takes_exponential_time():
    capped(globs_that_could_backtrack)


@pytest.mark.parametrize(
    ("most", "call"),
    [
        (limits.INPUTS, lambda space, n: space.run("a", inputs=dict.fromkeys(range(n), "x"))),
        (limits.INPUT_CHARACTERS, lambda space, n: space.run("a", inputs={"q": "x" * n})),
        (
            limits.CONTEXT_KEYS,
            lambda space, n: space.store.entries(context=dict.fromkeys(range(n), 1)),
        ),
        (limits.PATHS, lambda space, n: space.run("a", paths=map(str, range(n)))),
        (limits.PATH_CHARACTERS, lambda space, n: space.run("a", paths="x" * n)),
        (limits.MESSAGES, lambda space, n: space.run("a", session="s").session.extend(range(n))),
    ],
)
def test_what_a_call_takes(space, most, call):
    call(space, most)
    with pytest.raises(SpacekitError, match=f"{most:,}"):
        call(space, most + 1)
