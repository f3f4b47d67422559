"""What an overlay has had under each key, so that a repeated import brings nothing back."""

import json
from collections import defaultdict
from collections.abc import Iterable

from spacekit.runtime.bindings import Binding
from spacekit.runtime.entries.changes import Fact, checked_key
from spacekit.store import entries, fingerprints, forgetting, overlays, proposals
from spacekit.store.database import Transaction
from spacekit.store.entries import KeyedWrite


class EarlierWrites:
    """The agent's own: live, in history, waiting or rejected. What was undone does not count."""

    def __init__(self, tx: Transaction, binding: Binding, now: int, keys: Iterable[str]) -> None:
        """`keys` are those to ask about. Of a forgotten entry, only a fingerprint may be left."""
        found = [overlay.id for overlay in overlays.find(tx, binding.addresses)]
        self._by_key: defaultdict[str, list[KeyedWrite]] = defaultdict(list)
        for write in (
            *entries.keyed_writes(tx, found, binding.writers),
            *proposals.keyed_writes(tx, found, binding.writers, now),
        ):
            self._by_key[write.key].append(write)
        key_of = {
            fingerprints.of_fact(address, writer, key, ""): key
            for key in keys
            for address, writer in binding.places()
        }
        known = forgetting.known(tx, binding.addresses[0].instance, key_of)
        self._forgotten = {key_of[fingerprint]: stated for fingerprint, stated in known.items()}

    def with_own_key(self, fact: Fact, folder: str, *, is_shared_in_file: bool) -> Fact:
        """The folder goes before a key that another namespace has. An earlier choice stands."""
        if not (fact.key and folder):
            return fact
        longer = f"{folder}/{fact.key}"
        holders = {_namespace(write.metadata) for write in self._by_key[fact.key]} - {None}
        if _namespace(fact.metadata) in holders:
            return fact
        if holders or is_shared_in_file or self._by_key[longer] or longer in self._forgotten:
            return fact._replace(key=checked_key(longer))
        return fact

    def has(self, fact: Fact) -> bool:
        """Whether this write or a later one is known. Without a date, only the text can tell."""
        writes = self._by_key[fact.key] if fact.key else []
        if (fact.stated or 0) <= self._forgotten.get(fact.key or "", -1):
            return True
        if fact.stated is None:
            return any(write.text == fact.text for write in writes)
        return any(write.stated >= fact.stated for write in writes)


def _namespace(metadata: str | None) -> object:
    return json.loads(metadata or "{}").get("namespace")
