"""Valid JSON with one part broken, which gets further than noise does."""

import copy

from hypothesis import HealthCheck, note, settings
from hypothesis import strategies as st

ODD = [
    *(None, True, False, 0, -1, 2**31, 2**63, 10**30, 0.5, 1e308, -1e308),
    *(float("inf"), float("nan")),
    *("", " ", "x" * 70, "x" * 5000, "\x00", "\ud800", "🛰", "%s", "a2", "::1", "10.0.0.7"),
    *("99999999-9999-4999-8999-999999999999", "prepared", "committed", "released", "live"),
    *([], {}, [None], [{}], [[]], ["x"], {"": {}}, {"VCPU": 1}, {"\ud800": "\ud800"}),
]
DROP = object()

VALUES = st.sampled_from([DROP, *ODD]) | st.recursive(
    st.sampled_from(ODD) | st.text(max_size=8),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=4), inner, max_size=3)
    ),
    max_leaves=4,
)


def seeded(examples):
    return settings(
        max_examples=examples,
        derandomize=True,
        database=None,
        deadline=None,
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
    )


def paths(value, path=()):
    if isinstance(value, dict | list):
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            yield (*path, key)
            yield from paths(value[key], (*path, key))


def changed(document, path, value):
    document = parent = copy.deepcopy(document)
    for key in path[:-1]:
        parent = parent[key]
    if value is DROP:
        del parent[path[-1]]
    else:
        parent[path[-1]] = value
    return document


def broken(data, document):
    """`data` is hypothesis's."""
    found = list(paths(document))
    path = found[data.draw(st.integers(0, 9999)) % len(found)]
    value = data.draw(VALUES)
    note(f"{path} = {value!r:.80}")
    return changed(document, path, value)
