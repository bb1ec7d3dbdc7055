"""boto3's clients in memory, under the real `Table`, `Queues`, `Folder`, `Bus` and `Vault`.

Every request goes through `weather.call`, where others cut in and faults strike.
"""

import io
import json
import re
from types import SimpleNamespace
from urllib.parse import urlencode

from botocore.exceptions import ClientError


def refusal(code, **more):
    return ClientError({"Error": {"Code": code, "Message": code}, **more}, "Call")


class DynamoDb:
    """Understands the expressions that `silo.aws` writes, and raises on any other."""

    def __init__(self, weather):
        self._weather, self.partitions = weather, {}
        self.changed = lambda before, after: None

    def items(self):
        return (item for partition in self.partitions.values() for item in partition.values())

    def get_item(self, **request):
        item = self._weather.call("get", lambda: self._find(request["Key"]))
        return {"Item": item} if item else {}

    def batch_get_item(self, **request):
        [(table, wanted)] = request["RequestItems"].items()
        keys = wanted["Keys"]
        left = [key for key in keys[1:] if self._weather.strikes("partial")]
        found = self._weather.call("get", lambda: [self._find(k) for k in keys if k not in left])
        return {
            "Responses": {table: [item for item in reversed(found) if item]},
            "UnprocessedKeys": {table: {"Keys": left}} if left else {},
        }

    def query(self, **request):
        return self._weather.call("query", lambda: self._page(request))

    def get_paginator(self, operation):
        return SimpleNamespace(paginate=self._due)

    def put_item(self, **request):
        self._write([("Put", request)])

    def update_item(self, **request):
        self._write([("Update", request)])

    def delete_item(self, **request):
        self._write([("Delete", request)])

    def transact_write_items(self, **request):
        writes = [next(iter(item.items())) for item in request["TransactItems"]]
        assert len({_key(r) for _, r in writes}) == len(writes) <= 100
        if self._weather.strikes("conflict"):
            reasons = [{"Code": "TransactionConflict"}]
            raise refusal("TransactionCanceledException", CancellationReasons=reasons)
        # boto3 gives a transaction a token, so its own retry never applies one twice.
        self._write(writes, repeatable=False)

    def _write(self, writes, repeatable=True):
        def apply():
            before = [self._find(r.get("Key") or r["Item"]) for _, r in writes]
            if not all(_holds(r, item or {}) for (_, r), item in zip(writes, before, strict=True)):
                if repeatable:
                    return refusal("ConditionalCheckFailedException")
                reasons = [{"Code": "ConditionalCheckFailed"}]
                return refusal("TransactionCanceledException", CancellationReasons=reasons)
            after = [self._change(*write, old) for write, old in zip(writes, before, strict=True)]
            for old, new in zip(before, after, strict=True):
                self.changed(old, new)
            return None

        what = "write " + " ".join("/".join(_key(request)) for _, request in writes)
        if error := self._weather.call(what, apply, repeatable):
            raise error

    def _change(self, action, request, old):
        pk, sk = _key(request)
        partition = self.partitions.setdefault(pk, {})
        if action == "Put":
            partition[sk] = request["Item"]
        elif action == "Update":
            partition[sk] = _updated(old, request)
        elif action == "Delete":
            partition.pop(sk, None)
        return partition.get(sk)

    def _find(self, key):
        return self.partitions.get(key["pk"]["S"], {}).get(key["sk"]["S"])

    def _page(self, request):
        values, forward = request["ExpressionAttributeValues"], request["ScanIndexForward"]
        partition = self.partitions.get(values[":pk"]["S"], {})
        start = values.get(":start", {"S": ""})["S"]
        keys = sorted((k for k in partition if k.startswith(start)), reverse=not forward)
        if after := request.get("ExclusiveStartKey", {}).get("sk", {}).get("S"):
            keys = [k for k in keys if (k > after if forward else k < after)]
        limit = 1 if self._weather.strikes("partial") else request.get("Limit", len(keys) + 1)
        items = [partition[key] for key in keys[:limit]]
        return {"Items": items, "LastEvaluatedKey": items[-1] if len(items) == limit else None}

    def _due(self, **request):
        values = request["ExpressionAttributeValues"]
        kind, until = values[":record"], int(values[":until"]["N"])

        def hits():
            due = (i for i in self.items() if "due" in i and i["record"] == kind)
            late = [item for item in due if int(item["due"]["N"]) <= until]
            return [item for item in late if not self._weather.strikes("lagging index")]

        return [{"Items": self._weather.call("query", hits)}]


def _key(request):
    key = request.get("Key") or request["Item"]
    return key["pk"]["S"], key["sk"]["S"]


def _holds(request, item):
    values = request.get("ExpressionAttributeValues")

    def term(text):
        if found := re.fullmatch(r"attribute_(not_)?exists\(#?(\w+)\)", text):
            return (found[2] in item) != bool(found[1])
        name, operator, given = re.fullmatch(r"#(\w+) (=|<=|IN) \(?(.*?)\)?", text).groups()
        if operator == "<=":
            return name in item and int(item[name]["N"]) <= int(values[given]["N"])
        return item.get(name) in [values[each] for each in given.split(", ")]

    condition = request.get("ConditionExpression")
    return not condition or any(all(map(term, c.split(" AND "))) for c in condition.split(" OR "))


def _updated(old, request):
    item, values = dict(old), request.get("ExpressionAttributeValues")
    _, *clauses = re.split(r" ?(SET|REMOVE|ADD) ", request["UpdateExpression"])
    names = []
    for verb, terms in zip(clauses[::2], clauses[1::2], strict=True):
        for words in (term[1:].split() for term in terms.split(", ")):
            names.append(name := words[0])
            if verb == "SET":
                item[name] = values[words[2]]
            elif verb == "ADD":
                total = int(item.get(name, {"N": 0})["N"]) + int(values[words[1]]["N"])
                item[name] = {"N": str(total)}
            else:
                item.pop(name, None)
    assert len(set(names)) == len(names), "DynamoDB refuses two changes to one field"
    return item


class S3:
    URL = "https://s3.invalid/"
    meta = SimpleNamespace(endpoint_url=URL)

    def __init__(self, weather, lifetimes):
        """`lifetimes` are the lifecycle rules: seconds, by bucket."""
        self._weather, self._lifetimes, self._expiry = weather, lifetimes, {}
        self.objects = {}
        self.deleting = lambda path: None

    def put_object(self, **request):
        def put():
            self.objects[_path(request)] = request["Body"]
            if lifetime := self._lifetimes.get(request["Bucket"]):
                self._expiry[_path(request)] = self._weather.scheduler.now + lifetime

        self._weather.call(f"put {_path(request)}", put)

    def get_object(self, **request):
        data = self._weather.call("read", lambda: self._find(_path(request)))
        if data is None:
            raise refusal("NoSuchKey")
        if "Range" in request:
            start, last = map(int, request["Range"].removeprefix("bytes=").split("-"))
            if not (data := data[start : last + 1]):
                raise refusal("InvalidRange")
        return {"Body": io.BytesIO(data), "ContentLength": len(data)}

    def delete_object(self, **request):
        def delete():
            self.deleting(_path(request))
            self.objects.pop(_path(request), None)

        self._weather.call(f"delete {_path(request)}", delete)

    def create_multipart_upload(self, **request):
        return {"UploadId": {}}

    def upload_part(self, **request):
        request["UploadId"][request["PartNumber"]] = request["Body"]
        return {"ETag": ""}

    def complete_multipart_upload(self, **request):
        self.put_object(**request, Body=b"".join(v for _, v in sorted(request["UploadId"].items())))

    def get_paginator(self, operation):
        return SimpleNamespace(paginate=self._list)

    def generate_presigned_url(self, operation, request, **options):
        return f"{self.URL}{_path(request)}?{urlencode(options)}"

    def _find(self, path):
        now = self._weather.scheduler.now
        return self.objects.get(path) if now <= self._expiry.get(path, now) else None

    def _list(self, **request):
        bucket = f"{request['Bucket']}/"
        paths = self._weather.call(
            "list", lambda: [p for p in self.objects if p.startswith(bucket + request["Prefix"])]
        )
        return [{"Contents": [{"Key": path.removeprefix(bucket)} for path in sorted(paths)]}]


def _path(request):
    return f"{request['Bucket']}/{request['Key']}"


class Sqs:
    def __init__(self, weather, enqueue):
        self._weather, self._enqueue, self.visibility = weather, enqueue, {}

    def send_message_batch(self, **request):
        entries = sorted(request["Entries"], key=lambda entry: entry["MessageBody"])
        assert 0 < len(entries) <= 10
        failed = [entry for entry in entries if self._weather.strikes("partial")]

        def send():
            for entry in entries:
                if entry not in failed:
                    self._enqueue(request["QueueUrl"], entry["MessageBody"], entry["DelaySeconds"])

        self._weather.call("send", send)
        return {"Failed": [{"Id": entry["Id"]} for entry in failed]}

    def change_message_visibility(self, **request):
        change = {request["ReceiptHandle"]: request["VisibilityTimeout"]}
        self._weather.call("change visibility", lambda: self.visibility.update(change))


class EventBridge:
    def __init__(self, weather, route):
        self._weather, self._route = weather, route

    def put_events(self, **request):
        [entry] = request["Entries"]
        if self._weather.strikes("partial"):
            return {"FailedEntryCount": 1}
        kind, detail = entry["DetailType"], json.loads(entry["Detail"])
        self._weather.call(f"publish {kind}", lambda: self._route(kind, detail))
        return {"FailedEntryCount": 0}


class Kms:
    def __init__(self, weather):
        self._weather = weather

    def encrypt(self, **request):
        sealed = json.dumps([request["EncryptionContext"], request["Plaintext"].hex()]).encode()
        return self._weather.call("encrypt", lambda: {"CiphertextBlob": sealed})

    def decrypt(self, **request):
        context, plain = json.loads(request["CiphertextBlob"])
        assert context == request["EncryptionContext"]
        return self._weather.call("decrypt", lambda: {"Plaintext": bytes.fromhex(plain)})


class Sts:
    def assume_role(self, **request):
        return {
            "Credentials": dict.fromkeys(("AccessKeyId", "SecretAccessKey", "SessionToken"), "x")
        }
