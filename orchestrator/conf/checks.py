"""Compare what the files set with the options that exist: their names, and their values."""

import contextlib
import difflib
import glob
import importlib.metadata
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence

from oslo_config import cfg

from flows.errors import Code, PortError
from orchestrator import conf as options
from orchestrator.conf import conductor, nova_network
from orchestrator.conf.ini import Setting

LIBRARIES = ("oslo.db", "oslo.log", "oslo.messaging", "oslo.config")
"""Slow to import, so each is asked only while a name is still unknown."""
OWN_GROUPS = tuple(group for group, _ in (*conductor.list_opts(), *nova_network.list_opts()))

Name = tuple[str, str]
Listing = Iterable[tuple[cfg.OptGroup | str | None, Iterable[cfg.Opt]]]

_MAY_BE_SECRET = re.compile(r"passw|secret|token|connection$|url$|override$")


def check(conf: cfg.ConfigOpts, settings: Sequence[Setting]) -> list[str]:
    """Raise for a bad value. Return a warning for each name that no option has."""
    known: dict[Name, cfg.Opt] = {}
    unknown = list(settings)
    for listing in _listings(settings):
        known = dict(_names(listing)) | known
        unknown = [each for each in unknown if (each.section, each.name) not in known]
        if not unknown:
            break
    in_force = {(each.section, each.name): each for each in settings}
    for name, setting in in_force.items():
        if name in known:
            _check_value(setting, known[name])
    _check_own(conf)
    return list(dict.fromkeys(_warning(each, known) for each in unknown))


def unknown_in_sections(conf: cfg.ConfigOpts, listing: Listing) -> list[str]:
    """Warnings for our own sections of another program's files, which it has read already."""
    known = dict(_names(listing))
    ours, found = {section for section, _ in known}, []
    in_directories = (sorted(glob.glob(f"{glob.escape(each)}/*.conf")) for each in conf.config_dirs)
    for path in itertools.chain(conf.config_file or (), *in_directories):
        sections: dict[str, dict[str, list[str]]] = {}
        with contextlib.suppress(OSError, cfg.ParseError):
            cfg.ConfigParser(path, sections).parse()
        found += [
            _warning(Setting(path, section.lower(), name, ""), known)
            for section, names in sections.items()
            for name in names
            if section.lower() in ours and (section.lower(), name) not in known
        ]
    return found


def _listings(settings: Sequence[Setting]) -> Iterator[Listing]:
    yield options.list_opts()
    yield _auth_options(settings)
    points = importlib.metadata.entry_points(group="oslo.config.opts")
    for library in LIBRARIES:
        yield points[library].load()()


def _auth_options(settings: Sequence[Setting]) -> Listing:
    from keystoneauth1 import exceptions, loading

    for each in settings:
        if each.name == "auth_section":
            yield each.value.lower(), loading.get_auth_common_conf_options()
        elif each.name in ("auth_type", "auth_plugin") and each.value:
            # A plugin that does not exist is refused where the session is made.
            with contextlib.suppress(exceptions.NoMatchingPlugin):
                yield each.section, loading.get_auth_plugin_conf_options(each.value)


def _names(listing: Listing) -> Iterator[tuple[Name, cfg.Opt]]:
    for group, members in listing:
        section = group.name if isinstance(group, cfg.OptGroup) else group or "DEFAULT"
        for option in members:
            yield (section, option.dest), option
            for old in option.deprecated_opts:
                yield (old.group or section, old.name or option.dest), option


def _check_value(setting: Setting, option: cfg.Opt) -> None:
    if "$" in setting.value:  # It is known only once it is substituted.
        return
    try:
        value = option.type(setting.value)
        if value is None and option.default is not None and setting.section in OWN_GROUPS:
            raise ValueError("give a value, or remove the line")
    except ValueError as error:
        where = f"{setting.path}: [{setting.section}] {setting.name}"
        # A line without its = joins the value above it, and may be a password.
        if option.secret or _MAY_BE_SECRET.search(setting.name) or "\n" in setting.value:
            problem = "has a value that is not valid"
        else:
            problem = f"cannot be {setting.value!r}: {str(error).rstrip('.')}"
        raise PortError(Code.MISCONFIGURED, f"{where} {problem}.") from None


def _check_own(conf: cfg.ConfigOpts) -> None:
    """Read each value as it will be read later: with $names replaced, and the environment's."""
    for group in (*OWN_GROUPS, "database"):
        for name in conf[group]:
            try:
                conf[group][name]
            except (cfg.Error, ValueError, RecursionError):  # Their text quotes the value.
                raise PortError(
                    Code.MISCONFIGURED,
                    f"[{group}] {name} has a value that is not valid. Write $ as $$, and look "
                    f"at OS_{group.upper()}__{name.upper()} if that is set.",
                ) from None


def _warning(setting: Setting, known: Iterable[Name]) -> str:
    sections: dict[str, list[str]] = {}
    for section, name in known:
        sections.setdefault(section, []).append(name)
    if setting.section not in sections:
        what = f"section [{setting.section}]"
        near = [f"[{each}]" for each in difflib.get_close_matches(setting.section, sections, 1)]
    else:
        what = f"option [{setting.section}] {setting.name}"
        elsewhere = sorted(section for section, names in sections.items() if setting.name in names)
        near = [f"[{section}] {setting.name}" for section in elsewhere]
        if len(near) != 1:
            near = difflib.get_close_matches(setting.name, sections[setting.section], 1) or near
    hint = f" Did you mean {near[0]}?" if near else ""
    return f"{setting.path}: {what} is unknown, and is ignored.{hint}"
