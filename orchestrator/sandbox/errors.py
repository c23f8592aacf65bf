"""The one error that the sandbox raises."""


class SandboxError(Exception):
    """A sandbox could not be started, used or stopped. The message is written for the user."""
