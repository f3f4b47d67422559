"""A repository with nested, ignored and linked rule files."""

from tests.support import commit_all, write_files

LONG_RULE = "".join(f"* Go rule {number}.\n" for number in range(12))
RULES = {
    "AGENTS.md": "# Shop\n\nRun the linter before each commit.\n",
    "GEMINI.md": "Prices are whole cents.\n",
    ".claude/rules/sql.md": "Never drop a table.\n",
    ".cursor/rules/go.mdc": f"---\ndescription: {'Go. ' * 30}End.\nglobs: *.go\n---\n{LONG_RULE}",
    "web/AGENTS.md": "Use CSS modules.\n",
    "web/.cursor/rules/ts.mdc": "---\nglobs: *.ts\n---\nNo any type.\n",
}
PRIVATE = ".cursor/rules/mine.mdc"
TO_ADD = "AGENTS.md GEMINI.md .claude/rules/sql.md .cursor/rules web/AGENTS.md web/.cursor/rules"


def monorepo(top, link=True):
    """With `link`, CLAUDE.md leads to AGENTS.md. Otherwise it has a text of its own."""
    others = {PRIVATE: "I am interviewing elsewhere.\n", ".gitignore": f"{PRIVATE}\n"}
    write_files(top, RULES | others | {"web/app.ts": "export {};\n"})
    if link:
        (top / "CLAUDE.md").symlink_to("AGENTS.md")
    else:
        write_files(top, {"CLAUDE.md": "Ask before deleting files.\n"})
    commit_all(top)
    return top
