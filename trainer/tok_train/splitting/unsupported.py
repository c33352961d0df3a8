"""How the compiled path declines work, which then goes to `tokenizers`."""


class Unsupported(Exception):
    """The kernels cannot do this exactly.

    The message ends the sentence "the compiled kernels do not support ...".
    """
