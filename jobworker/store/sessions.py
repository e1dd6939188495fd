"""Who is signed in to the console. Every web process reads this, so a sign-out holds for all."""

from jobworker.store.scripts import Seconds, Subject, Text, script


class Sessions(Subject):
    @script("sessions/start")
    def start(self, id: str, session: Text, lifetime: Seconds) -> None: ...

    @script("sessions/read", "read")
    def read(self, id: str) -> Text | None: ...

    @script("sessions/end")
    def end(self, id: str) -> None: ...
