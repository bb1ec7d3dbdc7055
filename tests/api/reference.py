"""Writes the reference in docs/api.md from the OpenAPI document.

Run it with: python -m tests.api.reference
"""

from collections import defaultdict
from pathlib import Path

from silo.handlers.api.document import document

PAGE = Path(__file__).parents[2] / "docs" / "api.md"
MARK = "<!-- What follows is written by: python -m tests.api.reference -->\n"


def updated(text):
    return "\n".join([text.partition(MARK)[0] + MARK, *_routes(), *_objects()])


def _routes():
    groups = defaultdict(list)
    for path, item in sorted(document()["paths"].items()):
        for method, operation in item.items():
            groups[operation["tags"][0]].append(_route(method, path, operation))
    yield "## Routes\n"
    for tag, rows in sorted(groups.items()):
        yield f"### {tag.title()}\n"
        yield from _table(("Route", "Does", "Caller", "Takes", "Gives"), rows)


def _route(method, path, operation):
    takes = [
        f"`{p['name']}{'' if p['required'] else '?'}`"
        for p in operation["parameters"]
        if p.get("in") == "query"
    ]
    gives = [
        _body(reply) or f"HTTP {status}"
        for status, reply in operation["responses"].items()
        if "$ref" not in reply
    ]
    takes = ", ".join(filter(None, [*takes, _body(operation.get("requestBody", {}))]))
    route = f"`{method.upper()} {path}`"
    return route, operation["summary"], operation["x-caller"], takes, " or ".join(gives)


def _objects():
    yield "## Objects\n"
    for name, schema in sorted(document()["components"]["schemas"].items()):
        if not name.startswith("Page_"):
            yield f"### {name}\n"
            rows = [
                (
                    f"`{field}{'' if field in schema.get('required', ()) else '?'}`",
                    _type(about),
                    about.get("description", ""),
                )
                for field, about in schema.get("properties", {}).items()
            ]
            yield from _table(("Field", "Type", "Notes"), rows)


def _body(message):
    schema = message.get("content", {}).get("application/json", {}).get("schema")
    return schema and _type(schema)


def _type(schema):
    match schema:
        case {"$ref": ref}:
            name = ref.rpartition("/")[2]
            item = name.removeprefix("Page_").rstrip("_")
            return f"{'' if item == name else 'page of '}[{item}](#{item.lower()})"
        case {"anyOf": choices} | {"allOf": choices}:
            return " or ".join(map(_type, choices))
        case {"enum": values}:
            return ", ".join(f"`{value}`" for value in values)
        case {"items": item}:
            return f"list of {_type(item)}"
    return {"date-time": "time", "password": "secret"}.get(
        schema.get("format"), schema.get("type", "any")
    )


def _table(header, rows):
    for row in (header, ["---"] * len(header), *rows):
        yield "| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |"
    yield ""


if __name__ == "__main__":
    PAGE.write_text(updated(PAGE.read_text()))
