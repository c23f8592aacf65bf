"""Where the conductor's time went in the benchmark's single boots. Run it after bench.py.

It reads the ledger's history, so the benchmark must have used the profile that has the service.
"""

import json
from collections import defaultdict
from statistics import median

import cloud

STEPS = ("prepare", "bind")


def boots():
    """Each boot's two operations, as (start, end), unless another boot ran beside it."""
    found = defaultdict(dict)
    with cloud.connect("extra") as connection:
        cursor = connection.cursor()
        cursor.execute("select server_id, kind, started_at, ended_at from operations")
        for server, kind, *span in cursor:
            found[server][kind] = span
    whole = [[each[step] for step in STEPS] for each in found.values() if each.keys() >= {*STEPS}]
    spans = [(boot[0][0], boot[-1][1]) for boot in whole]
    return [
        boot
        for boot, (began, ended) in zip(whole, spans, strict=True)
        if sum(start < ended and began < end for start, end in spans) == 1
    ]


def writing(calls, method):
    """From the first of these writes to the end of the last."""
    writes = [each for each in calls if each["method"] == method]
    ends = (each["at"] + each["ms"] / 1000 for each in writes)
    return max(ends) - min(each["at"] for each in writes)


def main():
    logged = [json.loads(line) for line in (cloud.ROOT / "log/calls.jsonl").open()]
    samples = defaultdict(lambda: defaultdict(list))
    for prepare, bind in boots():
        calls = [each for each in logged if prepare[0] < each["at"] < bind[1]]
        if any("ip-availabilities" in each["path"] for each in calls):
            continue  # A routed network.
        if not {"POST", "PUT"} <= {each["method"] for each in calls}:
            continue  # It is no boot of the benchmark's: its port was the user's.
        create, put = writing(calls, "POST"), writing(calls, "PUT")
        parts = {
            "Neutron creates": create,
            "Nova schedules and stores": bind[0] - prepare[1],
            "Neutron binds": put,
            "ours": prepare[1] - prepare[0] + bind[1] - bind[0] - create - put,
        }
        for name, seconds in parts.items():
            samples[sum(each["method"] == "POST" for each in calls)][name].append(seconds)
    for nics, parts in sorted(samples.items()):
        medians = ", ".join(f"{name} {median(each):.2f} s" for name, each in parts.items())
        print(f"{nics} NICs, {len(parts['ours'])} boots: {medians}")


if __name__ == "__main__":
    main()
