"""Count what would be refused in public text: `python -m benchmarks.false_refusals FOLDER`.

Reads each Markdown and Python file under the folder, and the `text` and `query` fields of each
`.jsonl` file. Every match is printed with its place, so that a reader can judge it.
"""

import argparse
import json
import random
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from spacekit.core import credentials, personal_data

KINDS = (personal_data.EVIDENT_CARD, *personal_data.KINDS)
_EACH = 10_000
_ID_FORMS = (
    "Order ################",
    "Order ###-#######-#######",
    "Parcel #### #### #### #### #### ##",
    "Request xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx",
    "Post ###################",
    "Voucher ####-####-####-####",
    "Gift card order ################",
)


def texts(folder: Path) -> Iterator[tuple[str, str]]:
    """Each text, after the place that it comes from."""
    for path in sorted(filter(Path.is_file, folder.rglob("*"))):
        name = path.relative_to(folder)
        if path.suffix in (".md", ".mdc", ".py"):
            yield str(name), path.read_text(encoding="utf-8", errors="replace")
        elif path.suffix == ".jsonl":
            for number, line in enumerate(path.read_bytes().splitlines(), 1):
                record = json.loads(line.strip() or "{}")
                for field in ("text", "query"):
                    if field in record:
                        yield f"{name}:{number}", record[field]


def made_up_ids() -> None:
    """Public text has few long ids. Each `#` is a random digit, and each `x` a hexadecimal one."""
    chance, alphabets = random.Random(0), {"#": "0123456789", "x": "0123456789abcdef"}
    print(f"Of {_EACH:,} made-up texts, refused with nothing set, and with `refuse: [card]`:")
    for form in _ID_FORMS:
        texts = [
            "".join(chance.choice(alphabets.get(one, one)) for one in form) for _ in range(_EACH)
        ]
        refused = (
            sum(personal_data.redact(text, kinds) != text for text in texts)
            for kinds in (personal_data.BY_DEFAULT, ["card"])
        )
        print("{:6}{:6}  {}".format(*refused, form))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    read = list(texts(parser.parse_args().folder))
    matches = Counter(dict.fromkeys(["credential", "password", *KINDS], 0))
    for place, text in read:
        found = {kind: list(personal_data.find(text, [kind])) for kind in KINDS}
        for one in credentials.find(text):
            is_password = one.kind == credentials.PASSWORD
            found.setdefault("password" if is_password else "credential", []).append(one)
        for kind, spans in found.items():
            for _, start, end in spans:
                matches[kind] += 1
                print(f"{kind:14}{place}: {text[max(0, start - 30) : end + 30]!r}")
    print(f"{len(read):,} texts, {sum(len(text) for _, text in read):,} characters")
    for kind, count in matches.items():
        print(f"{kind:14}{count:6}")
    made_up_ids()


if __name__ == "__main__":
    main()
