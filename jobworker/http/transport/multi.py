"""A libcurl multi handle that threads share, with no thread of its own.

libcurl keeps connections and parsed authorities in such a handle, and parsing the usual ones costs as much as
hundreds of calls. So a process has one for each set of certificates. Only one thread may use it at a time:
of those that wait for a reply, one *drives* it for all, and hands over when its own reply has come.
"""

import ctypes
import os
import select
import threading
import time
from collections import deque
from collections.abc import Hashable, Iterable
from contextlib import suppress
from functools import partial
from weakref import WeakValueDictionary, finalize

import pycurl

from jobworker.forks import PerProcess
from jobworker.http.transport.transfer import Options, Transfer

_KEPT_CONNECTIONS, _KEPT_HANDLES = 512, 256
_LOOK_AT_PAUSED = 0.02
_LONGEST_WAIT = 60.0
_EVENTS = {
    pycurl.POLL_IN: select.POLLIN,
    pycurl.POLL_OUT: select.POLLOUT,
    pycurl.POLL_INOUT: select.POLLIN | select.POLLOUT,
}


class Inbox:
    """Where one thread's transfers go when they have ended."""

    def __init__(self, multi: "Multi") -> None:
        self.multi = multi
        self.ended: deque[Transfer] = deque()
        self.bell = threading.Event()

    def deliver(self, transfer: Transfer) -> None:
        self.ended.append(transfer)
        if not self.bell.is_set():
            self.bell.set()


class Multi:
    def __init__(self) -> None:
        self._wake_up, self._wake = os.pipe()
        self._multi = pycurl.CurlMulti()
        # Only `_free` may free it. A forked child that did would say goodbye on its parent's connections.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self._multi))
        # During a `__del__`, another thread could still get this object from `_shared`.
        finalize(self, _free, self._multi, (self._wake_up, self._wake), os.getpid()).atexit = False
        os.set_blocking(self._wake, False)
        # The wait is Python's, so that gevent can switch during it.
        self._poll = select.poll()
        self._poll.register(self._wake_up, select.POLLIN)
        self._multi.setopt(pycurl.M_SOCKETFUNCTION, partial(_watch, self._poll))
        self._multi.setopt(pycurl.M_MAXCONNECTS, _KEPT_CONNECTIONS)
        self._driving = threading.Lock()
        self._waiting: dict[Inbox, None] = {}
        self._orders: deque[tuple[Transfer, Inbox | None]] = deque()
        """For the driver: what to start, or with no inbox, what to drop."""
        self._moving: dict[pycurl.Curl, tuple[Transfer, Inbox]] = {}
        self._paused: set[Transfer] = set()
        self._spare: deque[tuple[pycurl.Curl, Options]] = deque(maxlen=_KEPT_HANDLES)

    def new_inbox(self) -> Inbox:
        return Inbox(self)

    def start(self, transfer: Transfer, inbox: Inbox) -> None:
        """It moves while any thread is in `wait`."""
        self._orders.append((transfer, inbox))

    def drop(self, transfers: Iterable[Transfer]) -> None:
        self._orders.extend((transfer, None) for transfer in transfers)
        self.wait(Inbox(self), 0)

    def wait(self, inbox: Inbox, until: float) -> None:
        """Return when the inbox has something, or at that time."""
        self._waiting[inbox] = None
        try:
            while not self._driving.acquire(blocking=False):
                if self._orders:
                    with suppress(BlockingIOError):
                        os.write(self._wake, b".")
                if inbox.ended or (left := until - time.monotonic()) <= 0:
                    return
                inbox.bell.wait(min(left, _LONGEST_WAIT))
                inbox.bell.clear()
            try:
                self._drive(inbox, until)
            finally:
                self._driving.release()
        finally:
            del self._waiting[inbox]
            if not self._driving.locked() and (waiting := list(self._waiting)):
                waiting[-1].bell.set()  # The newest is likely to drive the longest.

    def _drive(self, own: Inbox, until: float) -> None:
        multi = self._multi
        while True:
            self._follow_orders()
            wait = 0.0 if own.ended else min(max(until - time.monotonic(), 0), _LONGEST_WAIT)
            if self._paused:
                wait = min(wait, _LOOK_AT_PAUSED)
                self._resume()
            if (timer := multi.timeout()) >= 0:
                wait = min(wait, timer / 1000)
            for socket, _ in self._poll.poll(wait * 1000):
                if socket == self._wake_up:
                    os.read(socket, 4096)
                else:
                    multi.socket_action(socket, 0)
            if multi.timeout() == 0:
                multi.socket_action(pycurl.SOCKET_TIMEOUT, 0)
            _, succeeded, failed = multi.info_read()
            for handle in succeeded:
                self._end(handle)
            for handle, code, cause in failed:
                self._end(handle, code, cause)
            if own.ended or time.monotonic() >= until:
                return

    def _follow_orders(self) -> None:
        dropped = set()
        while self._orders:
            transfer, inbox = self._orders.popleft()
            if inbox:
                self._add(transfer, inbox)
            else:
                dropped.add(transfer)
        if dropped:
            for handle in self._handles_of(dropped):
                self._remove(handle)

    def _handles_of(self, transfers: set[Transfer]) -> list[pycurl.Curl]:
        return [handle for handle, (transfer, _) in self._moving.items() if transfer in transfers]

    def _add(self, transfer: Transfer, inbox: Inbox) -> None:
        handle, options = self._spare.pop() if self._spare else (pycurl.Curl(), None)
        try:
            if options is not transfer.options:
                handle.reset()
                for option, value in transfer.options.items():
                    handle.setopt(option, value)
            transfer.set_up(handle, self._paused)
            self._multi.add_handle(handle)
        except Exception as error:  # It is the transfer's, and the driver may be another thread.
            transfer.error, transfer.cause = pycurl.E_FAILED_INIT, f"libcurl cannot make the call: {error}"
            inbox.deliver(transfer)
        else:
            self._moving[handle] = transfer, inbox

    def _resume(self) -> None:
        """One that still has no room pauses again."""
        for handle in self._handles_of(self._paused):
            self._paused.remove(self._moving[handle][0])
            with suppress(pycurl.error):  # The transfer then ends with that error.
                handle.pause(pycurl.PAUSE_CONT)

    def _end(self, handle: pycurl.Curl, code: int = 0, cause: str = "") -> None:
        transfer, inbox = self._moving[handle]
        transfer.status, transfer.error, transfer.cause = handle.getinfo(pycurl.RESPONSE_CODE), code, cause
        self._remove(handle)
        inbox.deliver(transfer)

    def _remove(self, handle: pycurl.Curl) -> None:
        self._multi.remove_handle(handle)
        transfer, _ = self._moving.pop(handle)
        self._paused.discard(transfer)
        if transfer.is_plain and not transfer.error:
            self._spare.append((handle, transfer.options))
        else:
            handle.close()


def _free(multi: pycurl.CurlMulti, pipe: Iterable[int], pid: int) -> None:
    if os.getpid() == pid:
        multi.close()
        ctypes.pythonapi.Py_DecRef(ctypes.py_object(multi))
        for end in pipe:
            os.close(end)


def _watch(poll: "select.poll", what: int, socket: int, *_: object) -> None:
    if what in _EVENTS:
        poll.register(socket, _EVENTS[what])
    else:
        with suppress(KeyError):
            poll.unregister(socket)


_shared: PerProcess[WeakValueDictionary[Hashable, Multi]] = PerProcess(WeakValueDictionary)


def multi_for(certificates: Hashable) -> Multi:
    return _shared.get().get(certificates) or _shared.get().setdefault(certificates, Multi())
