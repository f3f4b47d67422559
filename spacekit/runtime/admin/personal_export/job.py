"""One call of `export` with a context."""

from collections.abc import Iterable, Iterator

from spacekit.errors import RefusedError
from spacekit.runtime.admin import erase_warnings
from spacekit.runtime.admin.counts import Counts
from spacekit.runtime.admin.erase_survey import Survey, survey
from spacekit.runtime.admin.personal_export import letter
from spacekit.runtime.admin.personal_export.own_rows import OwnRows
from spacekit.runtime.backup.export import Export
from spacekit.runtime.backup.export_format import HEADER
from spacekit.runtime.instance import Instance, log
from spacekit.runtime.ownership import require_all_instances
from spacekit.runtime.times import to_datetime
from spacekit.store.database import Transaction
from spacekit.store.listing import Selection, instances
from spacekit.store.transfer import Fields
from spacekit.text import listed, one_line


class PersonalExport(Export):
    kind = "one person's export in this format"

    def __init__(
        self,
        instance: Instance,
        wanted: Selection,
        all_instances: bool,
        only_instance: bool,
        as_letter: bool,
    ) -> None:
        super().__init__(instance)
        self._wanted = wanted
        if not self._wanted.context:
            raise RefusedError("The context is empty, and would match everybody.", "Give a value.")
        self._all_instances, self._only_instance = all_instances, only_instance
        self._as_letter = as_letter
        self.counts: Counts = Counts(self.counts | {"tokens": 0})
        self.mark = letter.TITLE if as_letter else '"context":'

    def check(self, tx: Transaction) -> None:
        if self._all_instances:
            require_all_instances(tx, self.instance.space, "Export one --instance at a time.")

    def header(self) -> Fields:
        return HEADER | {"context": self._wanted.context}

    def lines(self, records: Iterable[Fields]) -> Iterator[str]:
        if self._as_letter:
            return letter.lines(self._wanted.context, to_datetime(self.instance.now()), records)
        return super().lines(records)

    def found_in(self, tx: Transaction, wanted: Selection) -> Survey:
        return survey(tx, wanted)

    def rows(self, tx: Transaction) -> Iterator[tuple[str, Fields]]:
        elsewhere, joint = list[str](), set[str]()
        for name in [self.instance.name] if self._only_instance else instances(tx):
            wanted = self._wanted._replace(instance=name)
            found = self.found_in(tx, wanted)
            if self._all_instances or name == self.instance.name:
                own = OwnRows(tx, wanted, found, self.instance.now())
                yield from own.rows()
                joint |= own.joint
            elif any(found.counts().values()):
                elsewhere.append(name)
        warnings = self.counts.warnings
        warnings += erase_warnings.unknown_keys(tx, [self._wanted])
        warnings += erase_warnings.other_instances(elsewhere, "export")
        if joint:
            warnings.append(
                "Some merges or files hold someone else's words beside this person's. Read them "
                f"before you send the export: {listed(sorted(joint))}."
            )
        for warning in warnings:
            log.warning("%s", one_line(warning))
