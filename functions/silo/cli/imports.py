"""`silo dataset import` and `inbox`."""

import os
import re
import shlex
from functools import partial
from typing import Annotated

from typer import Argument, Option

from silo.cli.credentials import AccessKeyId, AwsProfile, HfToken, credentials
from silo.cli.datasets import conclude
from silo.cli.options import Globs, Json, Org, ReplaceSource, Wait, connect
from silo.cli.output import print_json, say, when
from silo.model.errors import Invalid

_ON_HUB = re.compile(r"(?i)\s*(hf://|(https?://)?(www\.)?(huggingface|hf)\.co/)")


def import_dataset(
    source: Annotated[
        str,
        Argument(help="s3://BUCKET[/PREFIX], hf://datasets/OWNER/NAME[@REV] or hf://OWNER/MODEL"),
    ],
    name: Annotated[str | None, Option(help="[default: the source's last segment]")] = None,
    endpoint: Annotated[str, Option(help="For a store other than AWS.")] = "",
    region: Annotated[str, Option(help="[default: the one that the store reports]")] = "",
    access_key_id: AccessKeyId = "",
    aws_profile: AwsProfile = "",
    role_arn: Annotated[str, Option(help="Read through a role: see `silo org trust-policy`.")] = "",
    anonymous: Annotated[bool, Option("--anonymous", help="Send no keys (the default).")] = False,
    requester_pays: Annotated[
        bool, Option("--requester-pays", help="Accept the bucket's charges for reading it.")
    ] = False,
    hf_token: HfToken = False,
    include: Globs = None,
    exclude: Globs = None,
    replace_source: ReplaceSource = False,
    wait: Wait = False,
    org: Org = None,
    json: Json = False,
) -> None:
    """Import from a bucket or the Hugging Face Hub. An existing name gets its next version."""
    silo, ways_in = connect(org), sum(map(bool, (access_key_id, aws_profile, role_arn)))
    if _ON_HUB.match(source):
        if ways_in or endpoint or region or requester_pays:
            raise Invalid("Leave out the options for buckets. The Hub takes only --hf-token.")
        start = partial(silo.imports.from_hub)
    elif not (ways_in or endpoint) and os.path.isdir(source):
        raise Invalid(f"{source} is a folder here. Use `silo dataset upload`, or s3://BUCKET.")
    elif ways_in + anonymous > 1 or hf_token:
        raise Invalid(
            "A bucket takes just one of --access-key-id, --aws-profile, --role-arn and --anonymous."
        )
    else:
        start = partial(
            silo.imports.from_bucket,
            endpoint=endpoint,
            region=region,
            role_arn=role_arn,
            requester_pays=requester_pays,
        )
    dataset = start(
        source,
        name=name,
        include=include or (),
        exclude=exclude or (),
        replace_source=replace_source,
        **credentials(access_key_id, aws_profile, hf_token),
    )
    conclude(silo, dataset, wait=wait, json=json)


def open_inbox(
    name: str, replace_source: ReplaceSource = False, org: Org = None, json: Json = False
) -> None:
    """Print keys with which any S3 tool can deliver a dataset's next version."""
    keys = connect(org).imports.inbox(name, replace_source=replace_source)
    if json:
        print_json(keys)
        return
    variables = {
        "SILO_INBOX": keys.url,
        "AWS_ACCESS_KEY_ID": keys.access_key_id,
        "AWS_SECRET_ACCESS_KEY": keys.secret_access_key,
        "AWS_SESSION_TOKEN": keys.session_token,
        "AWS_REGION": keys.region,
        "AWS_ENDPOINT_URL": keys.endpoint,
    }
    for variable, value in variables.items():
        # An endpoint left over from another store would be sent the files.
        print(f"export {variable}={shlex.quote(value)}" if value else f"unset {variable}")
    say(f"Copy files to {keys.url}, then write _READY there, by {when(keys.expires_at)}.")
