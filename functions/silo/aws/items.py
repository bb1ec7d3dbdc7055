"""Records and writes, spelled as DynamoDB wants them."""

from collections.abc import Mapping
from functools import cache
from string import Formatter
from typing import Any, TypeVar

import msgspec
from boto3.dynamodb.types import TypeDeserializer, TypeSerializer

from silo.aws.writes import Check, Create, Delete, Fields, Replace, Update, Write
from silo.model.base import Record, now

R = TypeVar("R", bound=Record)
Item = dict[str, Any]


class _Deserializer(TypeDeserializer):
    def _deserialize_n(self, value: str) -> int:
        return int(value)


def _attribute(value: object) -> Any:
    return TypeSerializer().serialize(msgspec.to_builtins(value))


def key_of(kind: type[Record], fields: Mapping[str, object]) -> Item:
    return {
        name: {"S": t.format_map(fields)} for name, t in zip(("pk", "sk"), kind.KEY, strict=True)
    }


def key_prefix(template: str, fields: Mapping[str, object]) -> str:
    """The template filled in as far as its first field that is not given."""
    prefix = ""
    for literal, name, spec, _ in Formatter().parse(template):
        prefix += literal
        if name is None or name not in fields:
            break
        prefix += format(fields[name], spec or "")
    return prefix


def to_item(record: Record) -> Item:
    fields = msgspec.structs.asdict(record)
    item = {name: _attribute(value) for name, value in fields.items() if value is not None}
    return item | key_of(type(record), fields) | {"record": {"S": type(record).__name__}}


def from_item(kind: type[R], item: Item | None) -> R | None:
    """None for an expired item too, since the table may keep those for days."""
    if item is None:
        return None
    record = msgspec.convert(_unset(kind) | _Deserializer().deserialize({"M": item}), kind)
    return None if record.expires is not None and record.expires <= now() else record


@cache
def _unset(kind: type[Record]) -> dict[str, None]:
    """An item leaves out what is None, even where the field has no default."""
    return {field.name: None for field in msgspec.structs.fields(kind) if field.required}


def to_request(write: Write) -> tuple[str, Item]:
    """The kind of transaction item, and its arguments."""
    words = _Words()
    request: Item = {"Key": key_of(type(write.record), msgspec.structs.asdict(write.record))}
    absent = "attribute_not_exists(pk)"
    match write:
        case Create():
            action, request = "Put", {"Item": to_item(write.record)}
            condition = f"{absent} OR {words.name('expires')} <= {words.value(now())}"
        case Replace():
            action, request = "Put", {"Item": to_item(write.record)}
            condition = f"{absent} OR {words.all_of(write.when)}" if write.when else ""
        case Delete():
            action, condition = "Delete", words.all_of(write.when)
        case Check():
            action, condition = "ConditionCheck", words.all_of(write.when, exists=True)
        case Update():
            action, condition = "Update", words.all_of(write.when, exists=True)
            request["UpdateExpression"] = words.changes(write)
    optional = {
        "ConditionExpression": condition,
        "ExpressionAttributeNames": words.names,
        "ExpressionAttributeValues": words.values,
    }
    return action, request | {name: value for name, value in optional.items() if value}


class _Words:
    def __init__(self) -> None:
        self.names: dict[str, str] = {}
        self.values: Item = {}

    def name(self, field: str) -> str:
        self.names[f"#{field}"] = field
        return f"#{field}"

    def value(self, value: object) -> str:
        placeholder = f":v{len(self.values)}"
        self.values[placeholder] = _attribute(value)
        return placeholder

    def all_of(self, when: Fields, exists: bool = False) -> str:
        terms = ["attribute_exists(pk)"] if exists else []
        for field, wanted in when.items():
            if wanted is None:
                terms.append(f"attribute_not_exists({self.name(field)})")
            elif isinstance(wanted, frozenset):
                terms.append(f"{self.name(field)} IN ({', '.join(map(self.value, wanted))})")
            else:
                terms.append(f"{self.name(field)} = {self.value(wanted)}")
        return " AND ".join(terms)

    def changes(self, update: Update) -> str:
        sets = update.set.items()
        clauses = {
            "SET": [f"{self.name(f)} = {self.value(v)}" for f, v in sets if v is not None],
            "REMOVE": [self.name(f) for f, v in sets if v is None],
            "ADD": [f"{self.name(f)} {self.value(v)}" for f, v in update.add.items()],
        }
        return " ".join(f"{verb} {', '.join(terms)}" for verb, terms in clauses.items() if terms)
