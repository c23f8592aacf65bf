---
features:
  - |
    The sandbox runs real Nova and Glance. ``portctl demo`` compares stock Nova with the drop-ins.
    On the cloud of ``portctl sandbox up``, ``openstack server create`` and every ``portctl`` command
    work. That command has the new field ``boot_example``.
upgrade:
  - |
    Install the extra ``sandbox`` again, because it now includes Nova and Glance. Run
    ``portctl sandbox down`` before you upgrade. In the sandbox's ``clouds.yaml``, the cloud
    ``sandbox`` is now the user ``service`` in the project ``service``. It has the same roles as before.
