"""Starts the program. Ctrl-C is set up first, since it may come while libraries are loading."""

import signal
import sys
from importlib import import_module

_INTERRUPTED = 128 + signal.SIGINT


def main() -> None:
    interrupted = False

    def interrupt(*_: object) -> None:
        nonlocal interrupted
        interrupted = True
        raise KeyboardInterrupt

    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, interrupt)
    try:
        import_module("tok_train.cli.app").main()
    except BaseException:
        # A library that is interrupted while it loads may raise any error, or none.
        if interrupted:
            sys.exit(_INTERRUPTED)
        raise


if __name__ == "__main__":
    main()
