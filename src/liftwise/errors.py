"""Everything liftwise raises on purpose."""


class LiftwiseError(Exception):
    """The base of every error that liftwise raises."""


class InputError(LiftwiseError, ValueError):
    """Input that cannot be analysed. The message names the cause and the cure."""
