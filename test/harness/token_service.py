"""A loopback stand-in for Microsoft Entra ID, a VM's metadata service and the Azure Arc agent.

It refuses a request that strays from their documented protocols, and issues unsigned tokens whose
scope is the resource that was asked for.
"""

import base64
import json
import secrets
import shutil
import tempfile
import threading
import time
import uuid
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from .http_handler import LoopbackServer

TENANT = "11111111-2222-3333-4444-555555555555"
_ASSERTION_TYPE = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer"

Reply = tuple[int, dict[str, Any] | bytes]


@dataclass
class Application:
    """One identity. A test changes its fields to make the service misbehave for it alone."""

    client_id: str = field(default_factory=lambda: str(uuid.uuid4()))
    secret: str = field(default_factory=lambda: f"{secrets.token_hex(12)}~&+= %é")
    lifetime: int = 3600
    # Its tokens have lapsed, though the reply says otherwise.
    issues_expired: bool = False
    canned_reply: Reply | None = None
    # While it is clear, requests hang.
    may_answer: threading.Event = field(default_factory=threading.Event)
    tokens: list[str] = field(default_factory=list)

    def issue(self, resource: str) -> str:
        expiry = int(time.time()) + (-60 if self.issues_expired else self.lifetime + 1)
        claims = {"sub": self.client_id, "scope": resource, "exp": expiry}
        parts = (json.dumps(part).encode() for part in ({"alg": "none"}, claims))
        encoded = (base64.urlsafe_b64encode(part).decode().rstrip("=") for part in parts)
        self.tokens.append(".".join([*encoded, ""]))
        return self.tokens[-1]


class TokenService(LoopbackServer):
    def __init__(self) -> None:
        super().__init__(_Handler)
        self.url = self.origin
        self.applications: dict[str, Application] = {}
        self.machine = self.register()

        # The PostgreSQL server may run as another user.
        self.directory = Path(tempfile.mkdtemp(prefix="ces-tokens-"))
        self.directory.chmod(0o755)
        self.assertion_file = self.write_file("assertion", secrets.token_hex(16))
        self.arc_key_file = self.write_file("agent.key", secrets.token_hex(16))
        self.arc_answers: list[str] = []

    def __exit__(self, *exception: object) -> None:
        for application in self.applications.values():
            application.may_answer.set()
        super().__exit__(*exception)
        shutil.rmtree(self.directory)

    def settings(self, *, arc: bool = False) -> dict[str, str]:
        """Points all of ces's token addresses and files here."""
        return {
            "ces.azure_authority_host": f"{self.url}/",
            "ces.azure_imds_endpoint": f"{self.url}/imds",
            "ces.azure_arc_endpoint": f"{self.url}/arc" if arc else "",
            "ces.azure_arc_key_directory": str(self.directory),
            "ces.azure_federated_token_file": str(self.assertion_file),
        }

    def register(self, **behaviour: Any) -> Application:
        application = Application(**behaviour)
        application.may_answer.set()
        self.applications[application.client_id] = application
        return application

    def write_file(self, name: str, content: str) -> Path:
        path = self.directory / name
        path.write_text(content)
        path.chmod(0o644)
        return path


def _refusal(status: int, description: str) -> Reply:
    return status, {"error": "invalid", "error_description": f"{description}\r\nTrace ID: 1"}


class _Handler(BaseHTTPRequestHandler):
    server: TokenService

    def do_GET(self) -> None:
        url = urlsplit(self.path)
        query = dict(parse_qsl(url.query))
        version = {"/imds": "2018-02-01", "/arc": "2020-06-01"}[url.path]
        if self.headers["Metadata"] != "true" or query["api-version"] != version:
            self._send(_refusal(400, "Required metadata header not specified"))
        elif url.path == "/arc" and not self._has_arc_key():
            self._send((401, {}), f"Basic realm={self.server.arc_key_file}")
        else:
            self._send(self._machine_token(query))

    def do_POST(self) -> None:
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        application = self.server.applications.get(form["client_id"])
        resource, _, scope = form["scope"].rpartition("/")
        expected = (f"/{TENANT}/oauth2/v2.0/token", "client_credentials", ".default")
        if (self.path, form["grant_type"], scope) != expected or application is None:
            self._send(_refusal(400, "AADSTS700016: Application not found in the directory."))
        elif not self._proves_identity(form, application):
            self._send(_refusal(401, "AADSTS7000215: Invalid client secret provided."))
        else:
            self._send(self._token(application, resource, expires_in=application.lifetime))

    def log_message(self, *arguments: Any) -> None:
        pass

    def _has_arc_key(self) -> bool:
        if (answer := self.headers["Authorization"]) is None:
            return False
        self.server.arc_answers.append(answer)
        return bool(answer == f"Basic {self.server.arc_key_file.read_text()}")

    def _proves_identity(self, form: dict[str, str], application: Application) -> bool:
        if form.get("client_assertion_type") == _ASSERTION_TYPE:
            return form["client_assertion"] == self.server.assertion_file.read_text()
        return form["client_secret"] == application.secret

    def _machine_token(self, query: dict[str, str]) -> Reply:
        chosen = query.get("client_id") or query.get("msi_res_id", "").rpartition("/")[2]
        application = self.server.applications.get(chosen or self.server.machine.client_id)
        if application is None:
            return _refusal(400, "Identity not found")
        # The token is a cached one: expires_in is what it was when the token was new.
        expires_on = str(int(time.time()) + application.lifetime)
        return self._token(
            application, query["resource"], expires_in="86400", expires_on=expires_on
        )

    @staticmethod
    def _token(application: Application, resource: str, **times: object) -> Reply:
        application.may_answer.wait(120)
        if application.canned_reply:
            return application.canned_reply
        return 200, {"token_type": "Bearer", **times, "access_token": application.issue(resource)}

    def _send(self, reply: Reply, challenge: str | None = None) -> None:
        status, content = reply
        body = content if isinstance(content, bytes) else json.dumps(content).encode()
        # ces hangs up on a request that it no longer needs.
        with suppress(ConnectionError):
            self.send_response(status)
            if challenge:
                self.send_header("Www-Authenticate", challenge)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)
