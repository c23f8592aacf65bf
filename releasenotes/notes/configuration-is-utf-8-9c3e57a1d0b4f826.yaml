---
upgrade:
  - |
    The configuration, ``clouds.yaml`` and ``secure.yaml`` must be UTF-8, with or without a byte order
    mark. A file in UTF-16 now gets an error. Convert it with ``iconv -f UTF-16 -t UTF-8``.
  - |
    As in other OpenStack services, oslo.config now expands ``$name`` in the path of a configuration
    file. Such a path gets an error that says so. Move a file whose path has a ``$``.
fixes:
  - |
    Workers and ``portctl`` work with an ``[oslo_messaging_rabbit]`` section that has
    ``use_queue_manager = true``, such as kolla-ansible's. Before, no call got through.
  - |
    The sample and the reference show the defaults that are in effect for ``prepare_timeout``,
    ``bind_timeout`` and ``max_concurrent_boots``.
