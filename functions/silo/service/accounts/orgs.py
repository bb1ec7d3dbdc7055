"""Organisations, and the first operator."""

from pydantic import BaseModel

from silo.aws.cloud import Cloud
from silo.aws.writes import Create, Update
from silo.model.accounts import Identity, Member, Org, OrgInfo, User
from silo.model.base import Name, Page
from silo.model.errors import Conflict
from silo.model.names import checked_name, new_id
from silo.service.accounts import members, tokens
from silo.service.accounts.access import Caller, find_id
from silo.service.events import commit, event
from silo.service.paging import Paging


class NewOrg(BaseModel, extra="forbid"):
    name: str


def create(cloud: Cloud, user: User, request: NewOrg) -> OrgInfo:
    org = Org(id=new_id("org"), name=checked_name(request.name))
    if not commit(
        cloud,
        event("Organisation Created", org.id, user.email, name=org.name),
        Create(org),
        Create(Name(scope=Name.EVERYWHERE, noun="org", name=org.name, id=org.id)),
        Create(Member(org=org.id, email=user.email, role="owner", user=user.id)),
        Create(members.membership(user.id, org)),
    ):
        raise Conflict(f"The name {org.name!r} is taken. Choose another.", field="name")
    return OrgInfo(org.id, org.name, "owner")


def list_orgs(caller: Caller, paging: Paging) -> Page[OrgInfo]:
    table = caller.cloud.table
    page = table.page(Name, scope=caller.user.id, noun="org", **paging)
    keys = ({"org": org.id, "email": caller.user.email} for org in page.items)
    roles = {member.org: member.role for member in table.get_many(Member, keys)}
    return Page(
        [OrgInfo(o.id, o.name, roles[o.id]) for o in page.items if o.id in roles], page.next
    )


def bootstrap(cloud: Cloud, email: str, org_name: str) -> Identity:
    """Makes `email` an operator who owns the organisation, creating either, with a new token."""
    email = members.checked_email(email)
    user = members.find_user(cloud, email)
    if user is None:
        user = User(id=new_id("usr"), email=email, operator=True)
        cloud.table.write(*members.new_account(user))
    cloud.table.write(Update(user, set={"operator": True, "vouched_by": None}))
    org = cloud.table.get(Org, id=find_id(cloud, Name.EVERYWHERE, "org", org_name) or "")
    if org:
        members.admit(cloud, org, user, "owner", by=None)
    org_id = org.id if org else create(cloud, user, NewOrg(name=org_name)).id
    secret, token = tokens.mint(user, "bootstrap", org_id)
    cloud.table.write(Create(token))
    return Identity(email, True, org_name, secret)
