from tests.support import cli, notes_space, write_files


def test_a_binding_to_a_missing_memory_is_named(root):
    def listed(read, settings="", code=0):
        agent = f"---\nmemory: {{read: [{read}]}}\n{settings}\n---\n"
        return cli("list", cwd=write_files(root, notes_space(agent=agent)), code=code).stderr

    assert "missing-memory: The memory 'nots' does not exist" in listed("nots", code=1)
    optional = "{name: local, optional: true}"
    assert "missing-optional" in listed(optional)
    assert listed(optional, "spacekit: {ignore: [missing-optional]}") == ""
