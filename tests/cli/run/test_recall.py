"""The `recall` command."""

import pytest

from tests.support import cli, cli_json


@pytest.mark.slow
def test_the_command(sample):
    arguments = ("recall", "support", "refunds", "--context", "contract_id=88")
    [hit] = cli_json(*arguments, cwd=sample)["hits"]
    assert (hit["memory"], hit["source"], hit["headings"]) == (
        "house-style",
        "seed",
        ["House style", "Refunds"],
    )
    assert "words refunds" in cli(*arguments, "--explain", cwd=sample).stdout
    cli(*arguments, "--mode", "fuzzy", cwd=sample, code=2)


@pytest.mark.slow
def test_richer_entries_from_the_command_line(sample):
    def run(command, *arguments, **options):
        return cli(
            *command.split(), *arguments, "--context", "contract_id=88", cwd=sample, **options
        )

    fields = "--pin", "--metadata", '{"n": 2}', "--stated", "2024-03-01T12:00", "--key", "k"
    id = run("remember support", "Lives in Berln.", *fields, "--retention-days", 9).stdout.split()[
        1
    ]
    line = '{"text": "Lives in Lisbon.", "metadata": {"n": "2"}, "pin": null}'
    other = run("remember support --from -", stdin=line).stdout.split()[1]
    assert run("recall support lives --where n=2").stdout.count("Lives in") == 2
    for command in ("recall support", "store list"):
        for wanted in (["--where", '{"n": 2}'], ["--until", "2024-03-01"]):
            found = run(command, *wanted).stdout
            assert "2024-03-01" in found and "pinned" in found and "Lisbon" not in found
        assert "Berln" not in run(command, "--since", "1h").stdout
    assert other in run("similar support", "Lives in Ghent.").stdout
    assert cli("store", "edit", id, "--pin", cwd=sample).stdout.startswith("unchanged")
    assert cli("store", "edit", id, "--unpin", cwd=sample).stdout.startswith("edited")
    run("remember support", "Lives in Lisbon now.", "--replaces", other, "--replaces", id)
    assert other in run("get support k").stdout
    assert "JSON object" in run("remember support A --metadata n=2", code=2).stderr
