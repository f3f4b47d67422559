import json
from importlib.resources import files

import pytest
from jsonschema import Draft7Validator

from spacekit.definitions import agent, cases, memory
from spacekit.definitions.catalog import parse_agent, parse_memory
from spacekit.definitions.findings import errors

FOLDER = files("spacekit.definitions") / "schemas"
MEMORY, AGENT = (json.loads((FOLDER / f"{n}.schema.json").read_text()) for n in ("memory", "agent"))
READ = AGENT["definitions"]["read"]["anyOf"][1]


def test_the_schemas_have_the_parsers_keys_and_choices():
    for schema in (MEMORY, AGENT):
        Draft7Validator.check_schema(schema)
    assert set(MEMORY["properties"]) == {*memory.KEYS, *memory.GUARD_KEYS}
    assert set(AGENT["properties"]) == set(agent.KEYS)
    bindings = AGENT["properties"]["memory"]["properties"]
    assert set(bindings) == set(agent.MEMORY_KEYS)
    assert set(READ["properties"]) == set(agent.READ_KEYS)
    assert tuple(bindings["tools"]["anyOf"][0]["enum"]) == agent.TOOLS
    assert tuple(MEMORY["properties"]["kind"]["enum"]) == memory.KINDS
    assert tuple(READ["properties"]["load"]["enum"]) == agent.LOADS
    assert tuple(READ["properties"]["mode"]["enum"]) == agent.MODES


def test_the_schema_of_cases_has_the_parsers_keys_and_agrees_with_it():
    schema = json.loads((FOLDER / "cases.schema.json").read_text())
    Draft7Validator.check_schema(schema)
    parts = schema["definitions"]
    assert tuple(schema["items"]["properties"]) == cases.KEYS
    assert tuple(parts["given"]["anyOf"][1]["properties"]) == cases.GIVEN_KEYS
    assert tuple(parts["prompt"]["properties"]) == cases.PROMPT_KEYS
    assert tuple(parts["recall"]["properties"]) == cases.RECALL_KEYS
    good = {"name": "n", "prompt": {"has": ["x"]}}
    search = {"query": "q", "finds": "x"}
    files = [
        *(None, [], good, [good], [{"name": "n"}], [good | {"other": 1}], [good | {"prompt": {}}]),
        *([good | {"prompt": {"has": [], **probe}}] for probe in [{}, {"has": [" "]}]),
        *([good | {"prompt": probe}] for probe in probes(parts["prompt"])),
        *([good | {"recall": search | probe}] for probe in probes(parts["recall"])),
        *([good | {"given": [{"text": "t"} | one]}] for one in [{}, {"pin": 3}, {"replaces": "x"}]),
    ]
    for file in files:
        found = cases.parse_cases("a", json.dumps(file).encode()).findings
        assert Draft7Validator(schema).is_valid(file) == (not found), file


def probes(schema):
    """Each key with a wrong type, its default, its choices, and both sides of its bounds."""
    for key, rule in schema["properties"].items():
        values = [[["x"]], *rule.get("enum", ()), *([rule["default"]] if "default" in rule else ())]
        if "minimum" in rule:
            values += [rule["minimum"] - 1, rule["minimum"], rule["maximum"], rule["maximum"] + 1]
        yield from ({key: value} for value in values)


CASES = [
    *((MEMORY, parse_memory, header) for header in probes(MEMORY)),
    *((MEMORY, parse_memory, {"scope": scope}) for scope in ("user", [], ["a", "b"], "a b", None)),
    *((AGENT, parse_agent, header) for header in probes(AGENT)),
    *((AGENT, parse_agent, {"memory": {"read": [{"name": "m"} | o]}}) for o in probes(READ)),
    *((AGENT, parse_agent, {"memory": {"write": w}}) for w in ("a", ["a"], ["a", "b"], "../a")),
    (AGENT, parse_agent, {"memory": {"other": 1}}),
    (AGENT, parse_agent, {"other": 1}),
]


@pytest.mark.parametrize(("schema", "parse", "header"), CASES)
def test_schema_and_parser_agree(schema, parse, header):
    parsed = parse("x", f"---\n{json.dumps(header)}\n---\n".encode())
    assert Draft7Validator(schema).is_valid(header) == (not errors(parsed.findings))
