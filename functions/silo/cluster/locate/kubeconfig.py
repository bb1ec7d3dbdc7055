"""Reads the user's kubeconfig as kubectl does."""

import os
from pathlib import Path
from typing import Any

from silo.model.errors import Invalid, NotFound, needs_extra

SIGN_IN = "Sign in with `oc login`, or set KUBECONFIG to the file that kubectl uses."


def client_for(context: str | None) -> tuple[Any, str]:
    """The official client for a context, and that context's namespace."""
    with needs_extra("kubernetes"):
        import yaml
        from kubernetes import config
        from kubernetes.config.kube_config import KubeConfigMerger

    paths = os.environ.get("KUBECONFIG") or "~/.kube/config"
    files = [Path(path).expanduser() for path in paths.split(os.pathsep)]
    # kubectl passes over empty files; the client refuses them.
    usable = os.pathsep.join(str(file) for file in files if file.is_file() and file.stat().st_size)
    if not usable:
        raise NotFound(f"There is no kubeconfig at {paths}. {SIGN_IN}")
    try:
        merged = KubeConfigMerger(usable)
        # Of several files, kubectl obeys the first that names a context; the client, the last.
        named = (file.get("current-context") for file in merged.config_files.values())
        context = context or next(filter(None, named), None)
        contexts = {entry["name"]: entry for entry in merged.config.value["contexts"]}
        if context not in contexts:
            problem = f"has no context {context!r}" if context else "has no current context"
            raise Invalid(
                f"The kubeconfig {paths} {problem}. "
                + (f"Choose a --context: {', '.join(contexts)}." if contexts else SIGN_IN)
            )
        client = config.new_client_from_config(usable, context)
        # Left alone, the client would try its own default, http://localhost.
        cluster = merged.config["clusters"].get_with_name(contexts[context]["context"]["cluster"])
        if not cluster["cluster"].safe_get("server"):
            raise Invalid(f"The context {context!r} in {paths} names no server. {SIGN_IN}")
        return client, contexts[context]["context"].safe_get("namespace") or "default"
    except config.ConfigException as error:
        raise Invalid(f"Cannot use the kubeconfig {paths}: {error}. {SIGN_IN}") from error
    except (yaml.YAMLError, ValueError, TypeError, AttributeError, KeyError) as error:
        # The parser's own message may quote a line, and lines hold tokens.
        mark = getattr(error, "problem_mark", None)
        where = f" (see line {mark.line + 1} of {mark.name})" if mark else ""
        raise Invalid(f"{paths} is not a valid kubeconfig{where}. {SIGN_IN}") from None
