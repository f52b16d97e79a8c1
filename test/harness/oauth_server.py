"""Authlib's authorization server on loopback, with the client-credentials grant.

Its tokens are signed JWTs, and it publishes the key as an OpenID provider does.
"""

import json
import secrets
from typing import Any
from urllib.parse import parse_qsl

from authlib.oauth2.rfc6749 import (
    AuthorizationServer,
    ClientCredentialsGrant,
    ClientMixin,
    OAuth2Request,
)
from authlib.oauth2.rfc6749.requests import BasicOAuth2Payload
from authlib.oauth2.rfc9068 import JWTBearerTokenGenerator
from joserfc import jwt
from joserfc.jwk import KeySet, RSAKey

from .http_handler import LoopbackServer, QuietHandler

CLIENT_ID = "orders-service"
AUDIENCE = "events"
SCOPE = "events.write events.read"


class _Client(ClientMixin):
    def __init__(self, secret: str) -> None:
        self.secret = secret

    def get_client_id(self) -> str:
        return CLIENT_ID

    def check_client_secret(self, client_secret: str) -> bool:
        return client_secret == self.secret

    def check_endpoint_auth_method(self, method: str, endpoint: str) -> bool:
        return method == "client_secret_basic"

    def check_grant_type(self, grant_type: str) -> bool:
        return grant_type == "client_credentials"

    def get_allowed_scope(self, scope: str | None) -> str:
        return scope or ""


class _Form(OAuth2Request):
    @property
    def form(self) -> Any:
        return self.payload.data


class _Tokens(JWTBearerTokenGenerator):
    def get_audiences(self, *arguments: Any, **named: Any) -> str:
        return AUDIENCE


class _Authority(AuthorizationServer):
    def __init__(self, server: "OAuthServer") -> None:
        super().__init__(scopes_supported=SCOPE.split())
        self.server = server
        self.register_grant(ClientCredentialsGrant)
        generator = _Tokens(
            server.issuer, expires_generator=lambda *_: server.lifetime, server=self
        )
        self.register_token_generator("default", generator)

    def resolve_jwks(self) -> KeySet:
        return self.server.keys

    def query_client(self, client_id: str) -> _Client | None:
        return _Client(self.server.secret) if client_id == CLIENT_ID else None

    def save_token(self, token: Any, request: Any) -> None:
        self.server.tokens.append(token["access_token"])

    def send_signal(self, name: str, *arguments: Any, **named: Any) -> None:
        pass

    def create_oauth2_request(self, request: Any) -> Any:
        return request

    def handle_response(self, status: Any, body: Any, headers: Any) -> Any:
        return status, body


class OAuthServer(LoopbackServer):
    def __init__(self, lifetime: int = 3600) -> None:
        super().__init__(_Handler)
        self.issuer = self.origin
        self.jwks_url = f"{self.issuer}/jwks"
        self.secret = f"{secrets.token_hex(12)}~&+=:%41"
        self.lifetime = lifetime
        self.keys = KeySet([RSAKey.generate_key(2048, auto_kid=True)])
        self.tokens: list[str] = []
        self.authority = _Authority(self)

    def credential(self) -> dict[str, Any]:
        """Arguments for ces.create_credential()."""
        return {
            "identity": "OAuth Client",
            "client_id": CLIENT_ID,
            "secret": self.secret,
            "token_url": f"{self.issuer}/token",
            "scope": SCOPE,
            "tls": 0,
        }

    def claims(self, authorization: str) -> dict[str, Any]:
        """Verifies the signature of the token in an Authorization header."""
        return dict(jwt.decode(authorization.removeprefix("Bearer "), self.keys).claims)


class _Handler(QuietHandler):
    server: OAuthServer

    def do_GET(self) -> None:
        self._send(200, self.server.keys.as_dict(private=False))

    def do_POST(self) -> None:
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        # Authlib wants an address with TLS, and does not use it for this grant.
        request = _Form("POST", f"https://{self.server.address}/token", headers=self.headers)
        request.payload = BasicOAuth2Payload(form)
        self._send(*self.server.authority.create_token_response(request))

    def _send(self, status: int, content: Any) -> None:
        body = json.dumps(content).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)
