"""Every command's name and the function behind it, in the order that --help shows."""

from collections.abc import Callable

from typer import Typer

from silo.cli import (
    accounts,
    admin,
    agent,
    caches,
    clusters,
    console,
    containers,
    datasets,
    demo,
    doctor,
    evict,
    exec,
    files,
    imports,
    limits,
    local,
    locate,
    mount,
    prepare,
    results,
    run,
    uploads,
    verify,
    versions,
)


def _commands(about: str, functions: dict[str, Callable[..., None]]) -> Typer:
    commands = Typer(
        help=about,
        no_args_is_help=True,
        rich_markup_mode=None,  # Importing Rich would double the time that --help takes.
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for name, function in functions.items():
        commands.command(name)(function)
    return commands


def _group(name: str, about: str, functions: dict[str, Callable[..., None]]) -> None:
    app.add_typer(_commands(about, functions), name=name)


app = _commands(
    "Gets a dataset from wherever it lives to /data on any GPU cluster, verified.",
    {
        "demo": demo.demo,
        "login": accounts.login,
        "whoami": accounts.whoami,
        "console": console.console,
        "activity": console.activity,
        "doctor": doctor.doctor,
        "agent": agent.agent,
        "pull": agent.pull,
        "path": exec.path,
        "exec": exec.execute,
        "mount": mount.mount,
        "stage": run.stage,
        "run": run.run,
        "prepare": prepare.prepare,
    },
)
_group(
    "dataset",
    "Import, inspect and share datasets.",
    {
        "import": imports.import_dataset,
        "upload": uploads.upload,
        "inbox": imports.open_inbox,
        "prepare": prepare.prepare_dataset,
        "list": datasets.list_datasets,
        "show": datasets.show_dataset,
        "versions": versions.list_versions,
        "lineage": prepare.show_lineage,
        "ls": files.list_files,
        "cat": files.print_file,
        "diff": files.compare,
        "download": files.download,
        "verify": files.verify,
        "cancel": versions.cancel,
        "retry": versions.retry,
        "share": versions.share,
        "delete": versions.delete,
        "restore": versions.restore,
    },
)
_group(
    "cluster",
    "Register and watch clusters.",
    {
        "register": clusters.register,
        "list": clusters.list_clusters,
        "show": clusters.show_cluster,
        "set": clusters.configure,
        "share": clusters.share,
        "unshare": clusters.unshare,
        "rotate": clusters.rotate,
        "revoke": clusters.revoke,
        "remove": clusters.remove,
    },
)
_group(
    "cache",
    "Put datasets on clusters.",
    {
        "add": caches.add,
        "list": caches.list_caches,
        "pin": caches.pin_cache,
        "unpin": caches.unpin,
        "following": caches.following,
        "unfollow": caches.unfollow,
        "remove": caches.remove,
        "verify": verify.verify,
        "evict": evict.evict,
    },
)
_group(
    "container",
    "Development containers with a dataset at /data.",
    {
        "create": containers.create,
        "list": containers.list_containers,
        "show": containers.show_container,
        "mount": containers.mount,
        "start": containers.start,
        "stop": containers.stop,
        "delete": containers.delete,
    },
)
_group(
    "results",
    "Get trained models back.",
    {
        "list": results.list_results,
        "show": results.show_result,
        "get": results.get,
        "find": locate.find,
        "push": results.push,
        "prune": results.prune,
        "delete": results.delete,
    },
)
_group(
    "locate",
    "Find where data is.",
    {
        "dataset": locate.locate_dataset,
        "pvc": locate.pvc,
        "pod": locate.pod,
    },
)
_group(
    "org",
    "Create, list and choose organisations.",
    {
        "create": accounts.create_org,
        "list": accounts.list_orgs,
        "use": accounts.use_org,
        "quota": limits.quota,
        "trust-policy": limits.trust_policy,
        "allow-role": limits.allow_role,
    },
)
_group(
    "member",
    "Manage an organisation's members.",
    {
        "add": accounts.add_member,
        "list": accounts.list_members,
        "remove": accounts.remove_member,
    },
)
_group(
    "token",
    "Manage your API tokens.",
    {
        "create": accounts.create_token,
        "list": accounts.list_tokens,
        "revoke": accounts.revoke_token,
    },
)
_group("local", "Run the whole service on this machine.", {"up": local.up})
_group(
    "admin",
    "Set up and check a deployment.",
    {
        "bootstrap": admin.bootstrap,
        "smoke-test": admin.smoke_test,
    },
)
