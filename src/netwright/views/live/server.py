"""The scope's web server. It listens on loopback, and serves fixed files to its own page only."""

import asyncio
import base64
import errno
import json
import threading
import webbrowser
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from tornado import httpserver, netutil, web, websocket

from netwright.core.errors import NetwrightError
from netwright.views import page
from netwright.views.live.instrument import Instrument
from netwright.views.live.screen import Screen, packed

_LOOPBACK = "127.0.0.1"
_FILES: dict[str, tuple[str, Callable[[], str]]] = {
    "": ("text/html", lambda: page.asset("live/scope.html")),
    "scope.css": ("text/css", lambda: page.asset("page.css") + page.asset("live/scope.css")),
    "scope.js": ("text/javascript", lambda: page.asset("live/scope.js")),
    "bokeh.js": ("text/javascript", page.bokeh_script),
}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; style-src 'self' 'unsafe-inline'; "
    "img-src data: blob:; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


class _Guarded(web.RequestHandler):
    def prepare(self) -> None:
        # Another site can point its own name at 127.0.0.1, so the name is checked as well.
        request, own = self.request, f"http://{self.request.host}"
        is_local = request.host_name in (_LOOPBACK, "localhost")
        if not (is_local and request.headers.get("Origin", own) == own):
            self.set_status(403)
            self.finish("The scope answers only its own page, at 127.0.0.1 or localhost.\n")


class _File(_Guarded):
    def get(self, name: str) -> None:
        if name not in _FILES:
            raise web.HTTPError(404)
        kind, read = _FILES[name]
        for header in (_HEADERS | {"Content-Type": f"{kind}; charset=utf-8"}).items():
            self.set_header(*header)
        self.write(read())


class _Socket(_Guarded, websocket.WebSocketHandler):
    """The page asks for each frame, so a slow or hidden one is never sent more than it draws."""

    def initialize(self, server: "Server") -> None:
        self._server, self._screen = server, Screen(server.instrument, server.choices)

    def open(self, *args: str, **kwargs: str) -> None:
        self.set_nodelay(True)
        self._server.add_page(self)

    def on_message(self, message: str | bytes) -> None:
        try:
            name, value = map(str, json.loads(message))
        except (ValueError, TypeError, RecursionError):
            return self.close(1003, "A message is a control's name and its value.")
        if name == "frame":
            with self._server.instrument.framing():
                frame = self._screen.frame()
            self._send(frame)
        elif file := self._screen.receive(name, value):
            self._send(packed({"file": base64.b64encode(file).decode()}))
        self._server.choices = self._screen.choices
        return None

    def _send(self, message: bytes) -> None:
        # A tab may close at any moment, and an exception that nobody collects would be logged.
        with suppress(websocket.WebSocketClosedError):
            sending = self.write_message(message, binary=True)
            sending.add_done_callback(lambda sent: sent.cancelled() or sent.exception())

    def on_close(self) -> None:
        self._server.remove_page(self)


class Server:
    """Serves an instrument from a thread of its own. Port 0 is any that is free."""

    def __init__(self, instrument: Instrument, port: int = 0) -> None:
        self.instrument, self._sockets = instrument, _bound(port)
        self.url = f"http://{_LOOPBACK}:{self._sockets[0].getsockname()[1]}/"
        self.choices: dict[str, str] = {}  # What the latest page has chosen to see.
        self.deserted = threading.Event()  # Whether the last page has gone for good.
        self._pages: set[_Socket] = set()
        self._countdown: asyncio.TimerHandle | None = None
        self._closing, self._loop = asyncio.Event(), asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._run, name="scope", daemon=True)
        self._thread.start()

    def _run(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._serve())

    async def _serve(self) -> None:
        routes: Any = [("/ws", _Socket, {"server": self}), ("/(.*)", _File)]
        app = web.Application(routes, websocket_max_message_size=4096, log_function=lambda _: None)
        http = httpserver.HTTPServer(app, max_body_size=4096)
        http.add_sockets(self._sockets)
        await self._closing.wait()
        http.stop()
        pages, self._pages = self._pages, set()
        for each in pages:
            if stream := each.ws_connection and each.ws_connection.stream:
                each.close()
                stream.close()
        await http.close_all_connections()

    def add_page(self, socket: _Socket) -> None:
        self._pages.add(socket)
        self.deserted.clear()
        if self._countdown:
            self._countdown.cancel()

    def remove_page(self, socket: _Socket) -> None:
        if self._pages == {socket}:
            self._countdown = self._loop.call_later(self.instrument.grace, self._desert)
        self._pages.discard(socket)

    def _desert(self) -> None:
        self.instrument.left_alone()
        self.deserted.set()

    def open_page(self, otherwise: Callable[[], Any]) -> None:
        """Ask for the user's browser, on a thread since some do not return until they end."""
        threading.Thread(
            target=lambda: webbrowser.open(self.url) or otherwise(), daemon=True
        ).start()

    def close(self) -> None:
        if self._thread.is_alive():
            self._loop.call_soon_threadsafe(self._closing.set)
            self._thread.join()
        self.deserted.set()


def _bound(port: int) -> list[Any]:
    if isinstance(port, bool) or not (isinstance(port, int) and 0 <= port < 2**16):
        raise NetwrightError(f"`port=` must be a whole number from 0 to 65535, not {port!r}.")
    try:
        return netutil.bind_sockets(port, _LOOPBACK)
    except OSError as error:
        why = "is in use" if error.errno == errno.EADDRINUSE else f"is refused ({error.strerror})"
        raise NetwrightError(
            f"Port {port} {why}. Choose another, or leave out `port=` to get a free one."
        ) from None
