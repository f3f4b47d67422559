"""The `recall` command."""

from tests.support import cli, cli_json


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
