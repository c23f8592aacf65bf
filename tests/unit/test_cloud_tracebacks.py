"""Which tracebacks in the test cloud's logs fail a scenario."""

import json

import pytest

from tests.cloud.acceptance.tracebacks import Watch

CONDUCTOR = "2026-01-02 03:04:05.678 8275 ERROR nova.conductor.manager "
COMPUTE = "2026-01-02 03:04:05.678 8294 ERROR nova.compute.manager [instance: 3290-7dd3] "
OURS, NOVAS = "/src/orchestrator/nova/sweep.py", "/lib/nova/compute/manager.py"
INJECTED = "nova.exception.NovaException: injected spawn failure"
DURING = "\nDuring handling of the above exception, another exception occurred:\n\n"


def trace(error, *files):
    frames = "".join(f'  File "{each}", line 7, in run\n    work()\n    ^^^^^^\n' for each in files)
    return f"Traceback (most recent call last):\n{frames}{error}\n"


@pytest.fixture(params=[CONDUCTOR, COMPUTE, ""], ids=["conductor", "compute", "standard-error"])
def log(request, tmp_path):
    def write(text, name="conductor"):
        with open(tmp_path / f"{name}.log", "a") as file:
            file.writelines(f"{request.param}{line}\n" for line in text.splitlines())

    return write


@pytest.mark.parametrize(
    "text",
    [
        trace("KeyError: 'x'", OURS, NOVAS),
        trace("KeyError: 'x'", "/src/flows/debts.py"),
        trace(INJECTED, NOVAS) + DURING + trace("KeyError: 'x'", OURS),
        trace("TypeError: no", OURS) + DURING + trace("KeyError: 'x'", NOVAS),
        trace("KeyError: 'x'", OURS) + trace(INJECTED, OURS),
    ],
)
def test_a_defect_is_reported_once_with_its_log(tmp_path, log, text):
    watch = Watch(tmp_path)
    log(text, "conductor2")
    (report,) = watch.unexpected()
    assert report.startswith("In conductor2.log:") and report.endswith("KeyError: 'x'")


@pytest.mark.parametrize(
    "text",
    [
        trace("KeyError: 'x'", NOVAS, "/lib/taskflow/task.py", "/port-orchestrator/tests/a.py"),
        trace("KeyError: 'x'", NOVAS, "/src/orchestrator/sandbox/hypervisor.py"),
        trace(INJECTED, OURS, NOVAS),
        trace("nova.exception_Remote.NoValidHost_Remote: No valid host was found.", OURS),
        trace("PortError: full", OURS) + DURING + trace("nova.exception.NoValidHost: full", OURS),
        json.dumps({"traceback": trace("KeyError: 'x'", OURS)}),
    ],
)
def test_novas_own_errors_injected_faults_and_refusals_to_schedule_pass(tmp_path, log, text):
    watch = Watch(tmp_path)
    log(text)
    assert list(watch.unexpected()) == []


def test_only_what_the_scenario_logged_and_did_not_declare_counts(tmp_path, log):
    log(trace("KeyError: 'earlier'", OURS))
    watch = Watch(tmp_path)
    log(trace("NovaException: over quota", OURS) + trace("KeyError: 'x'", OURS))
    assert len(list(watch.unexpected())) == 2
    watch.expect("over quota")
    assert [each.splitlines()[-1] for each in watch.unexpected()] == ["KeyError: 'x'"]
