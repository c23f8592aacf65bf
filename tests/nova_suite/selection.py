"""Which tests run. A name is a package, module, class or test below `nova.tests.functional`."""

OURS = "ours"  # The module of our own tests, which run beside Nova's.
CI = (  # The listed failures run too.
    OURS,
    "test_routed_networks",
    "test_servers_resource_request",
    "test_external_networks",
    "test_ip_allocation",
    "regressions",
)


def is_within(test, name):
    """A test that has scenarios has the scenario's name after its own, in brackets."""
    return test == name or test.startswith((f"{name}.", f"{name}("))


def needs_module(module, names):
    return not names or any(is_within(module, name) or is_within(name, module) for name in names)


def choose(tests, names):
    """With no names, every test runs."""
    if not names:
        return list(tests)
    return list(dict.fromkeys(test for name in names for test in tests if is_within(test, name)))
