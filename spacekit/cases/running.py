"""Run the cases of one Space or of many, and say how what an agent gets differs from them."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from itertools import islice
from pathlib import Path

from spacekit.authoring.case_results import CaseFailure, CaseReport, CaseResult, Seen
from spacekit.authoring.validate.finding_spaces import each_space
from spacekit.cases.scratch_run import ScratchRun, ScratchSpace
from spacekit.core import limits
from spacekit.core.credentials import redact
from spacekit.core.errors import NotFoundError, RefusedError, SpacekitError
from spacekit.core.text import count, did_you_mean, shortened
from spacekit.definitions.cases import (
    CASES,
    Case,
    Expected,
    PromptCheck,
    RecallCheck,
    agents_with_cases,
    misnamed_cases,
    read_cases,
)
from spacekit.definitions.catalog import Catalog, given_name
from spacekit.definitions.names import AGENT, SESSION
from spacekit.runtime.instance import SearchModelChoice
from spacekit.runtime.prompt.parts import Prompt
from spacekit.runtime.recall.indexing import searched_text
from spacekit.runtime.recall.match import Match
from spacekit.runtime.request import Caller
from spacekit.search.passages import Passage

_MOST_SEEN = 10
_LONGEST_QUOTE = 200


class _GivenError(SpacekitError):
    line: int


def _run_case(scratch: ScratchSpace, case: Case) -> CaseResult:
    failures: list[CaseFailure] = []
    try:
        failures += failures_of(scratch_run_of(scratch, case), case)
    except SpacekitError as error:
        line = error.line if isinstance(error, _GivenError) else case.line
        failures.append(CaseFailure(line, "error", None, f"The case cannot run. {error}"))
    return CaseResult(case.agent, case.name, case.path, case.line, tuple(failures))


def failures_of(run: ScratchRun, case: Case) -> Iterator[CaseFailure]:
    if case.prompt:
        yield from _prompt_failures(run, case.prompt)
    for check in case.recalls:
        yield from _recall_failures(run, check)


def scratch_run_of(scratch: ScratchSpace, case: Case) -> ScratchRun:
    """A run for the case, with its `given` entries in place."""
    _check_scope_keys(scratch, case)
    caller = Caller(case.agent, case.context, case.session)
    run = ScratchRun(scratch, caller, case.inputs, case.now, case.paths)
    declared = run.agent.inputs
    if declared and (extra := sorted(case.inputs.keys() - set(declared))):
        message = f"The agent '{case.agent}' has no input '{extra[0]}'."
        raise RefusedError(message, f"Its inputs are {', '.join(declared)}.")
    for given in case.given:
        try:
            run.start_with(given)
        except SpacekitError as error:
            writes = given.agent or run.agent.write
            help = error.help if writes else "Name the entry's writer with `agent:`."
            failure = _GivenError(error.message, help)
            failure.line = given.line
            raise failure from error
    return run


def _check_scope_keys(scratch: ScratchSpace, case: Case) -> None:
    """A run would refuse a missing key too, but its advice would not fit a case."""
    given = {*case.context, *([SESSION] if case.session else [])}
    for key in scratch.scope_keys(case.agent):
        if key not in given:
            remedy = "session: VALUE" if key == SESSION else f"context: {{{key}: VALUE}}"
            message = f"A memory of the agent '{case.agent}' is kept apart by {key}."
            raise RefusedError(message, f"Add `{remedy}` to the case.")


def _prompt_failures(run: ScratchRun, check: PromptCheck) -> Iterator[CaseFailure]:
    prompt = run.prompt
    text = prompt.text()
    for wanted in check.has:
        if not _has_text(text, wanted.text):
            message = f"The prompt lacks {_quoted(wanted)}. {_whereabouts(run, wanted)}"
            shown = _shown(run, prompt)
            message += " It shows:" if shown else " It shows no memory."
            yield CaseFailure(wanted.line, "has", wanted.text, message, shown)
    for unwanted in check.lacks:
        if _has_text(text, unwanted.text):
            culprits = _seen(_holding(run.shown_passages(prompt), unwanted))
            culprits += tuple(one for one in _entries(prompt) if _has_text(one.text, unwanted.text))
            message = f"The prompt has {_quoted(unwanted)}, which it should lack."
            yield CaseFailure(unwanted.line, "lacks", unwanted.text, message, culprits)
    if (most := check.max_characters) and len(text) > most:
        message = f"The prompt has {len(text):,} characters, past the {most:,} expected. It shows:"
        yield CaseFailure(check.line, "max_characters", most, message, _shown(run, prompt))


def _recall_failures(run: ScratchRun, check: RecallCheck) -> Iterator[CaseFailure]:
    hits = run.recall(check.search)
    search = f"Recalling '{shortened(check.search.query, _LONGEST_QUOTE)}'"
    for wanted in check.finds:
        if not _holding(hits, wanted):
            message = f"{search} does not find {_quoted(wanted)}. {_rank(run, check, wanted)}"
            message += " It finds:" if hits else " It finds nothing."
            yield CaseFailure(wanted.line, "finds", wanted.text, message, _seen(hits))
    for unwanted in check.misses:
        if culprits := _holding(hits, unwanted):
            message = f"{search} finds {_quoted(unwanted)}, which it should miss."
            yield CaseFailure(unwanted.line, "misses", unwanted.text, message, _seen(culprits))


def _has_text(text: str, piece: str) -> bool:
    """White space does not count, so that rewrapping a paragraph breaks no case."""
    return piece in text or "".join(piece.split()) in "".join(text.split())


def _holding(matches: Iterable[Match], expected: Expected) -> list[Match]:
    return [match for match in matches if _has_text(searched_text(match.item), expected.text)]


def _rank(run: ScratchRun, check: RecallCheck, wanted: Expected) -> str:
    everything = run.recall(check.search._replace(limit=limits.HITS, threshold=0))
    for rank, match in enumerate(everything, 1):
        if _holding([match], wanted):
            return f"That is in {_id(match)}, which comes at rank {rank} with {match.score:.2f}."
    return _whereabouts(run, wanted)


def _whereabouts(run: ScratchRun, wanted: Expected) -> str:
    if found := _holding(run.readable_passages(), wanted):
        return f"That is in {found[0].id}, which was not chosen."
    return "No passage that the agent reads has that text."


def _shown(run: ScratchRun, prompt: Prompt) -> tuple[Seen, ...]:
    """A whole seed is one line, however many passages it has."""
    seen = list(_seen(match for match in run.shown_passages(prompt) if match.score))
    for section, event, *_ in prompt.memories:
        if getattr(event, "hits", None) is None and section.blocks:
            size = count(len(section.blocks[0].text), "character")
            seen.append(Seen(f"{section.memory} (seed)", f"All of it, {size}."))
    return (*seen, *_entries(prompt))[:_MOST_SEEN]


def _entries(prompt: Prompt) -> Iterator[Seen]:
    for section, event, *_ in prompt.memories:
        scores = {hit.id: hit.score for hit in getattr(event, "hits", None) or ()}
        entry = f"{section.memory} (entry)"
        yield from (Seen(entry, one.text, scores.get(one.id)) for one in section.versions())


def _seen(matches: Iterable[Match]) -> tuple[Seen, ...]:
    some = islice(matches, _MOST_SEEN)
    return tuple(Seen(_id(one), redact(searched_text(one.item)), one.score or None) for one in some)


def _id(match: Match) -> str:
    """An entry's id is random, and means nothing outside the scratch run."""
    return match.id if isinstance(match.item, Passage) else f"{match.memory.name} (entry)"


def _quoted(expected: Expected) -> str:
    return f"'{shortened(' '.join(expected.text.split()), _LONGEST_QUOTE)}'"


def run_cases(
    catalog: Catalog,
    agents: Iterable[str] | None = None,
    keyword: str | None = None,
    models: SearchModelChoice | None = None,
) -> CaseReport:
    """The cases of `agents`, or of all, whose names have `keyword` in any letter case."""
    paths = catalog.source.paths() if agents is None else []
    files = [read_cases(catalog.source, name) for name in agents or agents_with_cases(paths)]
    findings = (*misnamed_cases(paths), *(one for file in files for one in file.findings))
    part = (keyword or "").casefold()
    cases = [case for file in files for case in file.cases if part in case.name.casefold()]
    with closing(ScratchSpace(catalog, models or SearchModelChoice())) as scratch:
        results = tuple(_run_case(scratch, case) for case in cases)
    return CaseReport(results, findings, sum(file.unreadable for file in files))


def run_cases_below(
    path: Path | None,
    agent: str | None = None,
    keyword: str | None = None,
    *,
    staged: bool = False,
    ref: str | None = None,
    from_top: bool = False,
) -> CaseReport:
    """For the Spaces that `each_space` gives. An `agent` must be in one of them."""
    kind = CASES if str(agent).endswith(CASES.suffix) else AGENT  # Its cases' file names it too.
    wanted = None if agent is None else given_name(kind, agent)
    reports, known = list[CaseReport](), list[str]()
    for _, source, prefix in each_space(path, staged=staged, ref=ref, from_top=from_top):
        catalog = Catalog(source)
        known += catalog.names(AGENT) if wanted else ()
        report = run_cases(catalog, wanted and [wanted], keyword)
        cases = tuple(replace(case, path=prefix + case.path) for case in report.cases)
        findings = tuple(replace(one, path=prefix + one.path) for one in report.findings)
        reports.append(replace(report, cases=cases, findings=findings))
    if wanted and wanted not in known:
        help = did_you_mean(wanted, known, "`spacekit list` shows the agents.")
        raise NotFoundError(f"There is no agent '{wanted}'.", help)
    return CaseReport.joined(reports)
