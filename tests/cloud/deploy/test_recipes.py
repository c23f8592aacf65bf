"""Render each project's own templates with our overrides, and run the commands on the test cloud.

CLOUD_SOURCES names a directory with these repositories of OpenStack's: kolla-ansible,
openstack-helm, openstack-ansible-os_nova, ansible-role-systemd_service and ansible-config_template.
"""

import base64
import configparser
import json
import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
import units
import yaml
from harness import cloud
from test_role import is_upgraded
from tools import stage_of

RECIPES = Path(__file__).resolve().parents[3] / "etc/deploy"
PACKAGE = "port-orchestrator @ git+URL"
SERVICES = "conductor", "compute"


@pytest.fixture
def sources():
    if "CLOUD_SOURCES" not in os.environ:
        pytest.skip("needs CLOUD_SOURCES")
    return Path(os.environ["CLOUD_SOURCES"])


def run(*command, **variables):
    ran = subprocess.run(
        command, env=os.environ | variables, input="", capture_output=True, text=True
    )
    assert ran.returncode == 0, ran.stdout[-3000:] + ran.stderr[-3000:]
    return ran.stdout


def play(directory, files, tasks, **variables):
    book = {"hosts": "localhost", "gather_facts": False, "vars_files": list(map(str, files))}
    (directory / "play.yml").write_text(json.dumps([book | {"tasks": tasks}]))
    run("ansible-playbook", directory / "play.yml", **variables)


def build_layer(dockerfile, environment, wheel):
    """Run our instructions in Nova's environment, since no container runs. Returns their PATH."""
    text = dockerfile.replace("\\\n", " ").replace(PACKAGE, str(wheel))
    for path in (
        "/opt/port-orchestrator",
        "/requirements/upper-constraints.txt",
        "/tmp/installed.txt",
    ):
        text = text.replace(path, f"{environment}/{Path(path).name}")
    (environment / "upper-constraints.txt").touch()
    (install,) = re.findall(r"^RUN (.*port-nova-conductor.*)", text, re.MULTILINE)
    path = f"{environment}/bin:{os.environ['PATH']}"
    run("sh", "-c", install, PATH=path)
    return re.findall(r"^ENV PATH=(.*)", text, re.MULTILINE)[-1].replace("$PATH", path)


def serve(lab, commands, directory, options="", **variables):
    """Our section of the rendered nova.conf is added to the test cloud's own."""
    (ours := directory / "ours.conf").write_text(options)
    files = ["--config-file", cloud.conf("nova"), "--config-file", str(ours)]
    units.restart("conductor", [commands["conductor"], *files], **variables)
    units.restart("a1", [commands["compute"]], **variables)
    lab.prefer("a1")
    assert stage_of(lab.boot(lab.shared("routed"))) == "bind" and is_upgraded("a1")


def our_section(nova_conf):
    parsed = configparser.RawConfigParser(strict=False, default_section="none")
    parsed.read_string(nova_conf)
    return "[port_orchestrator]\n" + "".join(
        f"{k} = {v}\n" for k, v in parsed.items("port_orchestrator")
    )


def test_kolla_ansible(lab, sources, novas_environment, wheel, tmp_path):
    overrides = RECIPES / "kolla/template-overrides.j2"
    run(
        "kolla-build",
        "--template-only",
        "--template-override",
        overrides,
        "--work-dir",
        tmp_path,
        "nova-base",
        DOCKER_HOST=f"unix://{tmp_path}/no-engine",
    )
    dockerfile = (tmp_path / "docker/nova/nova-base/Dockerfile").read_text()
    role = sources / "kolla-ansible/ansible/roles/nova-cell"
    facts = {
        "docker_image_url": "kolla/",
        "container_config_directory": "/",
        "kolla_copy_ca_into_containers": False,
    }
    tasks = [
        {"set_fact": facts},
        {
            "template": {
                "src": f"{role}/templates/nova-conductor.json.j2",
                "dest": f"{tmp_path}/conductor",
            }
        },
        {
            "copy": {
                "content": "{{ nova_conductor_image_full }} {{ nova_compute_image_full }}",
                "dest": f"{tmp_path}/images",
            }
        },
    ]
    play(tmp_path, [role / "defaults/main.yml", RECIPES / "kolla/globals.yml"], tasks)
    assert (tmp_path / "images").read_text() == "kolla/nova-conductor:TAG kolla/nova-compute:TAG"
    commands = {
        "conductor": json.loads((tmp_path / "conductor").read_text())["command"],
        # The rest of this template needs the whole inventory.
        "compute": re.search(
            '"command": "(.*)"', (role / "templates/nova-compute.json.j2").read_text()
        )[1],
    }
    serve(lab, commands, tmp_path, PATH=build_layer(dockerfile, novas_environment, wheel))


def test_openstack_ansible(lab, sources, novas_environment, wheel, tmp_path):
    nova, systemd = sources / "openstack-ansible-os_nova", sources / "ansible-role-systemd_service"
    ours = RECIPES / "openstack-ansible/user_port_orchestrator.yml"
    unit = {"src": f"{systemd}/templates/systemd-service.j2", "config_type": "ini"}
    unit |= {"config_overrides": "{{ item.init_config_overrides }}"}
    (tmp_path / "nova.conf").write_text("[DEFAULT]\n")
    options = {
        "src": f"{tmp_path}/nova.conf",
        "dest": f"{tmp_path}/merged.conf",
        "config_type": "ini",
    }
    tasks = [
        {"set_fact": {"nova_bin": f"{novas_environment}/bin", "systemd_version": 255}},
        {
            "config_template": unit | {"dest": f"{tmp_path}/{{{{ item.service_name }}}}"},
            "loop": [f"{{{{ nova_services['nova-{each}'] }}}}" for each in SERVICES],
        },
        {"config_template": options | {"config_overrides": "{{ nova_nova_conf_overrides }}"}},
    ]
    files = [systemd / "defaults/main.yml", nova / "defaults/main.yml", ours]
    play(
        tmp_path,
        files,
        tasks,
        ANSIBLE_ACTION_PLUGINS=f"{sources}/ansible-config_template/plugins/action",
    )
    assert yaml.safe_load(ours.read_text())["nova_user_pip_packages"] == [PACKAGE]
    run(novas_environment / "bin/pip", "install", wheel)
    texts = {each: (tmp_path / f"nova-{each}").read_text() for each in SERVICES}
    assert [len(re.findall("^ExecStart ?=", text, re.MULTILINE)) for text in texts.values()] == [
        1,
        1,
    ]
    commands = {each: shlex.join(units.exec_start(text)) for each, text in texts.items()}
    serve(lab, commands, tmp_path, our_section((tmp_path / "merged.conf").read_text()))


def test_openstack_helm(lab, sources, novas_environment, wheel, tmp_path):
    chart = shutil.copytree(sources / "openstack-helm/nova", tmp_path / "chart")
    shutil.copytree(sources / "openstack-helm/helm-toolkit", chart / "charts/helm-toolkit")
    rendered = run(
        "helm", "template", "nova", chart, "--values", RECIPES / "openstack-helm/values.yaml"
    )
    found = {
        (each["kind"], each["metadata"]["name"]): each
        for each in yaml.safe_load_all(rendered)
        if each
    }
    pods = [
        found[key]["spec"]["template"]["spec"]
        for key in (("Deployment", "nova-conductor"), ("DaemonSet", "nova-compute-default"))
    ]
    assert [pod["containers"][0]["image"] for pod in pods] == ["IMAGE", "IMAGE"]
    assert pods[0]["terminationGracePeriodSeconds"] == 200
    script = found["ConfigMap", "nova-bin"]["data"]["nova-compute.sh"]
    commands = {
        "conductor": pods[0]["containers"][0]["command"][0],
        "compute": re.search(r"^exec (\S+)", script, re.MULTILINE)[1],
    }
    options = our_section(
        base64.b64decode(found["Secret", "nova-etc"]["data"]["nova.conf"]).decode()
    )
    path = build_layer(
        (RECIPES / "openstack-helm/Dockerfile").read_text(), novas_environment, wheel
    )
    serve(lab, commands, tmp_path, options, PATH=path)
