---
upgrade:
  - |
    oslo.config and openstacksdk now parse the configuration and ``clouds.yaml``
    by their own rules, and no value is rewritten. Before you restart a worker,
    run ``portctl list`` with its files, and correct each line that it reports.

    These used to be corrected silently, and are now errors:

    * UTF-32, and UTF-16 without a byte order mark. Save the file as UTF-8.
      ``clouds-public.yaml`` must be UTF-8.
    * A character that the locale lacks, if the locale is not UTF-8.
    * Invisible characters around a name or a value, and capital letters in the
      value of ``auth_type``, ``backend``, ``interface``, ``stage`` or
      ``valid_interfaces``.
    * In the configuration: an indented option, section or comment; a comment
      after a section's name; spaces inside its brackets; ``[default]`` for
      ``[DEFAULT]``; capital letters in an option's name; the value ``<None>``.
    * In ``clouds.yaml``: indentation with no-break spaces; a tab at the end of
      a line; a value without quotes that YAML would change, such as the
      password ``0123``; ``region_name``, ``interface``, ``auth_type`` or
      ``auth`` with no value.

    These are now used as they are written, with a warning: curly quotes around
    a value, capital letters in an ID, and the domain ID ``Default``. In
    ``clouds.yaml``, the same applies to other names with no value, and to
    spaces inside quotes.
  - |
    A logging flag of ``port-conductor``, such as ``--log-file``, now always
    overrides the files. Before, a ``--config-file`` that came after the flag
    overrode it.
fixes:
  - |
    A password in curly quotes is no longer changed, and ``password = abc #1``
    is accepted. As in every OpenStack service, that password is ``abc #1``.
