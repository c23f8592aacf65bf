"""Check the names and values in the configuration files against the options that exist."""

import contextlib
import difflib
import glob
import importlib.metadata
import itertools
import os
import re
from collections.abc import Iterable, Iterator, Sequence

from oslo_config import cfg

from flows.model.errors import Code, PortError
from orchestrator import conf as options
from orchestrator.conf import conductor, ini, nova_network
from orchestrator.conf.spelling import INVISIBLE, Setting

LIBRARIES = ("oslo.db", "oslo.log", "oslo.messaging", "oslo.concurrency", "oslo.config")
"""These are slow to import, so we list their options only while a name is still unknown."""
OWN_GROUPS = tuple(group for group, _ in (*conductor.list_opts(), *nova_network.list_opts()))

Name = tuple[str, str]
Listing = Iterable[tuple[cfg.OptGroup | str | None, Iterable[cfg.Opt]]]

_URL_OPTION = re.compile(r"(connection|url|override)$")

MOVED_TO_NOVA = {
    ("upgrade", "stage"),
    *(("rollout", name) for name in ("observe", "projects", "networks", "percent")),
}
REMOVED = {
    ("conductor", "cleanup_limit"): "clean-up needs two witnesses for each server, and no longer "
    "pauses itself",
    ("conductor", "base_mac"): "Neutron chooses each MAC address, with its own base_mac",
    ("conductor", "neutron_policy_file"): "ports are created with the user's token, so Neutron "
    "applies its own policy",
}


def _check_former_options(settings: Sequence[Setting]) -> None:
    """Ignoring one of these could turn a cloud that only observes into one that serves."""
    if moved := [each for each in settings if (each.section, each.name) in MOVED_TO_NOVA]:
        raise moved[0].error(_moved((each.section, each.name) for each in moved))
    for each in settings:
        if why := REMOVED.get((each.section, each.name)):
            raise each.error(f"[{each.section}] {each.name} is gone: {why}. Remove the line.")
    for name in sorted(MOVED_TO_NOVA):
        if (variable := "OS_{}__{}".format(*name).upper()) in os.environ:
            raise PortError(Code.MISCONFIGURED, f"{variable} is set, but {_moved([name])}")


def _moved(names: Iterable[Name]) -> str:
    listed = dict.fromkeys(f"[{section}] {name}" for section, name in names)
    has, it = ("has", "it") if len(listed) == 1 else ("have", "them")
    return (
        f"{', '.join(listed)} {has} moved to the section [port_orchestrator] of nova.conf. Put "
        f"{it} there on every conductor BEFORE you restart port-nova-conductor, or it will serve "
        f"every boot at the highest stage. Then remove {it} here."
    )


def check_settings(settings: Sequence[Setting]) -> list[str]:
    """Raise for a bad value. Return warnings for unknown names and doubtful values."""
    _check_former_options(settings)
    warnings = [warning for each in settings for warning in ini.check(each)]
    known: dict[Name, cfg.Opt] = {}
    unknown = list(settings)
    for listing in _listings(settings):
        known = dict(_names(listing)) | known
        unknown = [each for each in unknown if (each.section, each.name) not in known]
        if not unknown:
            break
    for setting in unknown:
        _check_case_and_spaces(setting, known)
    in_force = {(each.section, each.name): each for each in settings}
    for name, setting in in_force.items():
        if name in known:
            _check_value(setting, known[name])
    return warnings + _unknown_name_warnings(unknown, known)


def unknown_in_sections(conf: cfg.ConfigOpts, listing: Listing) -> list[str]:
    """Return a warning for each unknown name in our sections of another program's files."""
    known = dict(_names(listing))
    ours = {section for section, _ in known}
    settings: list[Setting] = []
    in_directories = (sorted(glob.glob(f"{glob.escape(each)}/*.conf")) for each in conf.config_dirs)
    for path in itertools.chain(conf.config_file or (), *in_directories):
        with contextlib.suppress(PortError):  # That program has already accepted the file.
            ini.Parser(os.path.expanduser(path), {}, settings).parse()
    unknown = [
        each for each in settings if each.section in ours and (each.section, each.name) not in known
    ]
    return _unknown_name_warnings(unknown, known)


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
            # The code that makes the session reports a plugin that does not exist.
            with contextlib.suppress(exceptions.NoMatchingPlugin):
                yield each.section, loading.get_auth_plugin_conf_options(each.value)


def _names(listing: Listing) -> Iterator[tuple[Name, cfg.Opt]]:
    for group, members in listing:
        section = group.name if isinstance(group, cfg.OptGroup) else group or "DEFAULT"
        for option in members:
            yield (section, option.dest), option
            for old in option.deprecated_opts:
                yield (old.group or section, old.name or option.dest), option


def _check_case_and_spaces(setting: Setting, known: Iterable[Name]) -> None:
    """Refuse a name that is right but for its case, which oslo.config would ignore."""
    written = [each.strip(f" \t{INVISIBLE}").lower() for each in (setting.section, setting.name)]
    written[0] = re.sub(r"\s*\].*", "", written[0])  # As in: [neutron] # like [nova]
    for section, name in known:
        if written == [section.lower(), name.lower()]:
            raise setting.error(
                f"write [{section}] and {name} exactly so, with no other capitals, spaces or "
                "invisible characters."
            )


def _check_value(setting: Setting, option: cfg.Opt) -> None:
    if "$" in setting.value:  # `check_final_values` checks it after substitution.
        return
    try:
        value = option.type(setting.value)
        if value is None and option.default is not None and setting.section in OWN_GROUPS:
            raise ValueError("give a value, or remove the line")
    except ValueError as error:
        may_be_secret = option.secret or setting.is_secret or _URL_OPTION.search(setting.name)
        # An indented line joins the value above it, and may be a password.
        if may_be_secret or "\n" in setting.value:
            problem = "has a value that is not valid"
        else:
            problem = f"cannot be {setting.value!r}: {str(error).rstrip('.')}"
        raise setting.error(f"[{setting.section}] {setting.name} {problem}.") from None


def check_final_values(conf: cfg.ConfigOpts) -> None:
    """Check our options after oslo.config has replaced each $name and applied the environment."""
    for group in (*OWN_GROUPS, "database"):
        for name in conf[group]:
            try:
                conf[group][name]
            except (cfg.Error, ValueError, RecursionError):  # Their text would quote the value.
                raise PortError(
                    Code.MISCONFIGURED,
                    f"[{group}] {name} has a value that is not valid. Write each $ as $$. If the "
                    f"variable OS_{group.upper()}__{name.upper()} is set, check that too.",
                ) from None


def _unknown_name_warnings(unknown: Iterable[Setting], known: Iterable[Name]) -> list[str]:
    """Warn once for each unknown name in a file, at the first line that it affects."""
    sections: dict[str, list[str]] = {}
    for section, name in known:
        sections.setdefault(section, []).append(name)
    warnings: dict[tuple[str, str], str] = {}
    for setting in unknown:
        problem = _describe_unknown(setting, sections)
        warnings.setdefault((setting.file.path, problem), setting.warning(problem))
    return list(warnings.values())


def _describe_unknown(setting: Setting, sections: dict[str, list[str]]) -> str:
    if not re.fullmatch(r"[\w.-]+", setting.name):  # It may be a name and part of a password.
        return "this line names no option, and is ignored. Write name = value."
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
    return f"{what} is unknown, and is ignored.{hint}"
