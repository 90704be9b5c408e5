"""Letting Ctrl-C in only where it cannot leave the engine half way through a change."""

import signal
import threading
from types import FrameType


class Interrupts:
    """While `deferring`, a first Ctrl-C is only noted in `pending`. A second is raised at once."""

    def __init__(self) -> None:
        self.deferring, self.pending = True, False
        in_main_thread = threading.current_thread() is threading.main_thread()
        self._handles = in_main_thread and signal.getsignal(signal.SIGINT) is signal.default_int_handler
        if self._handles:
            signal.signal(signal.SIGINT, self._handle)

    def close(self) -> None:
        if self._handles:
            signal.signal(signal.SIGINT, signal.default_int_handler)

    def _handle(self, number: int, frame: FrameType | None) -> None:
        at_once, self.pending = self.pending or not self.deferring, True
        if at_once:
            raise KeyboardInterrupt
