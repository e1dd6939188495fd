"""The web app on a real socket, in a thread of the test's own process."""

import threading

import requests

from jobworker.web import create_app
from jobworker.web.server import Server, listen

TOKENS = {
    "reader": {"secret": "secret-of-reader", "role": "read"},
    "submitter": {"secret": "secret-of-submitter", "role": "submit"},
    "admin": {"secret": "secret-of-admin", "role": "admin"},
    "etl-only": {"secret": "secret-of-etl-only", "role": "admin", "connections": ["etl"]},
}


class Site:
    """Calls are made with the secret of the `token` that is named, or with none. No redirect is followed."""

    def __init__(self, config, wrap=lambda app: app, port=0, **options):
        self.app = create_app(config, **options)
        self._listener = listen("127.0.0.1", port)
        self.port = self._listener.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"
        self._server, self._session = Server(self.app), requests.Session()
        self._server.config.app = wrap(self.app)
        self._session.trust_env = False
        self._thread = threading.Thread(target=self._server.run, args=([self._listener],), daemon=True)
        self._thread.start()

    def call(self, method, path, json=None, *, token="admin", headers=None, **options):
        login = {"Authorization": f"Bearer secret-of-{token}"} if token else {}
        options |= {"json": json, "headers": login | (headers or {}), "allow_redirects": False, "timeout": 90}
        self._session.cookies.clear()
        return self._session.request(method, self.url + path, **options)

    def get(self, path, **options):
        return self.call("GET", path, **options)

    def post(self, path, json=None, **options):
        return self.call("POST", path, json, **options)

    def sign_in(self, token):
        """Gives the session's cookies."""
        form, own = {"token": f"secret-of-{token}"}, {"Sec-Fetch-Site": "same-origin"}
        return dict(self.post("/login", token=None, data=form, headers=own).cookies)

    def stop(self):
        self._server.should_exit = True
        self._thread.join()
        self._session.close()
        self._listener.close()
