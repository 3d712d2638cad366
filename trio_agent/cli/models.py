"""``trio-agent models``: list, download and remove local models."""

import argparse
from typing import get_args

from trio_agent.actors.errors import ConfigError
from trio_agent.providers.local._store.catalog import Kind, known_models, resolve
from trio_agent.providers.local._store.store import Store, require_extra


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", metavar="ACTION")
    actions.add_parser("list", help="show the models and their state (the default)")
    download = actions.add_parser("download", help="get models now, to work offline later")
    download.add_argument(
        "names", nargs="*", metavar="MODEL", help="the default models, if none is named"
    )
    download.add_argument(
        "--kind", choices=get_args(Kind), help="needed for a hub repository or a folder"
    )
    remove = actions.add_parser("remove", help="delete downloaded models")
    remove.add_argument("names", nargs="*", metavar="MODEL")
    remove.add_argument("--all", action="store_true", help="every downloaded model")


def run(args: argparse.Namespace) -> int:
    store = Store()
    if args.action == "download":
        _download(store, args.names, args.kind)
    elif args.action == "remove":
        _remove(store, args.names, args.all)
    else:
        _list(store)
    return 0


def _list(store: Store) -> None:
    known, installed = known_models(), store.installed()
    rows = [("MODEL", "KIND", "LICENCE", "STATE")]
    for name in [*known, *(name for name in installed if name not in known)]:
        source = known.get(name)
        if name not in installed:
            state = f"not downloaded ({known[name].megabytes} MB)"
        elif store.is_whole(name):
            state = f"ready ({installed[name] / 1e6:.0f} MB)"
        else:
            state = "damaged: it will be downloaded again"
        label = f"{name} *" if source and source.default else name
        rows.append((label, source.kind if source else "", source.licence if source else "", state))
    width = max(len(row[0]) for row in rows)
    for label, kind, licence, state in rows:
        print(f"{label:{width}}  {kind:4}  {licence:12}  {state}")
    print(f"\n* a default\nFolder: {store.root}")


def _download(store: Store, names: list[str], kind: Kind | None) -> None:
    if kind is None and (foreign := [name for name in names if _needs_kind(name)]):
        raise ConfigError(f"say what {foreign[0]} is, with --kind {'|'.join(get_args(Kind))}")
    defaults = [s for s in known_models().values() if s.default and kind in (None, s.kind)]
    for source in [resolve(name, kind) for name in names] or defaults:
        print(f"{source.name} is ready in {store.install(source)}")


def _needs_kind(name: str) -> bool:
    return "/" in name and name not in {source.repository for source in known_models().values()}


def _remove(store: Store, names: list[str], everything: bool) -> None:
    if bool(names) == everything:
        raise ConfigError("name the models to remove, or give --all")
    require_extra()
    installed = store.installed()
    entries = [_entry(name, installed) for name in names]
    if absent := [entry for entry in entries if entry not in installed]:
        raise ConfigError(f"{absent[0]} is not downloaded. See: trio-agent models list")
    for entry in dict.fromkeys(entries or installed):
        store.remove(entry)
        print(f"Removed {entry}")


def _entry(name: str, installed: dict[str, int]) -> str:
    flat = name.replace("/", "--")
    return flat if flat in installed else resolve(name).name
