"""What the harness's HTTP servers have in common."""

from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from typing import Any


class QuietHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self) -> None:
        # ces hangs up on a request that it no longer needs.
        with suppress(OSError):
            super().handle()

    def log_message(self, *arguments: Any) -> None:
        pass
