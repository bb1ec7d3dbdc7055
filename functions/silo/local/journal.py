"""Keeps every change to the emulator's table on disk, at a cost that does not grow with it.

ministack can only save a table whole, so that is done once, at the start. This uses its private
API, on its event loop, where a request's writes are made without a pause.
"""

import json
import sqlite3
from pathlib import Path
from typing import Any

from ministack.services import dynamodb

Table = dict[str, Any]
_set_item, _remove_item = dynamodb._set_item, dynamodb._remove_item
_SCHEMA = """
    PRAGMA locking_mode = EXCLUSIVE;  -- Or the log needs shared memory, which NFS lacks.
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = NORMAL;
    CREATE TABLE IF NOT EXISTS latest (name, pk, sk, item, PRIMARY KEY (name, pk, sk));
"""


class Journal:
    """The latest value of each item that has changed. That of a deleted item is null."""

    def __init__(self, path: Path) -> None:
        """Brings the tables that ministack has loaded up to date, and follows them from now on."""
        self._database = sqlite3.connect(path)
        self._database.executescript(_SCHEMA)
        self._unsaved: list[tuple[str, str, str, str]] = []
        for table in dynamodb._tables.all_values():
            query = "SELECT pk, sk, item FROM latest WHERE name = ?"
            for pk, sk, text in self._database.execute(query, [table["TableName"]]):
                if item := json.loads(text):
                    _set_item(table, pk, sk, item)
                else:
                    _remove_item(table, pk, sk)
        dynamodb._set_item = dynamodb._remove_item = self._change

    def commit(self) -> None:
        """A crash keeps all the changes since the last commit, or none. A fault loses none."""
        if rows := self._unsaved.copy():
            with self._database:
                self._database.executemany("REPLACE INTO latest VALUES (?, ?, ?, ?)", rows)
            del self._unsaved[: len(rows)]

    def _change(self, table: Table, pk: str, sk: str, item: object = None) -> object:
        self._unsaved.append((table["TableName"], pk, sk, json.dumps(item)))
        return _set_item(table, pk, sk, item) if item else _remove_item(table, pk, sk)
