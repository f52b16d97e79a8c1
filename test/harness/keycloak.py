"""A real OpenID provider, Keycloak, on loopback, with one realm and one client."""

import json
import os
import secrets
import signal
import zipfile
from pathlib import Path
from typing import Any

from .kafka import QUICK_START
from .oauth_server import AUDIENCE, CLIENT_ID
from .paths import classpath
from .ports import HOST, free_port
from .server import Server


class Keycloak(Server):
    def __init__(self, lifetime: int) -> None:
        super().__init__("keycloak")
        self._port = free_port()
        self.issuer = f"http://{HOST}:{self._port}/realms/shop"
        self.jwks_url = f"{self.issuer}/protocol/openid-connect/certs"
        self._secret = f"{secrets.token_hex(12)}~&+=:%41"

        (archive,) = Path(classpath("oauth")).parent.glob("keycloak-*.zip")
        with zipfile.ZipFile(archive) as files:
            files.extractall(self.directory)
        (self._home,) = self.directory.glob("keycloak-*")
        audience = {
            "name": "audience",
            "protocol": "openid-connect",
            "protocolMapper": "oidc-audience-mapper",
            "config": {"included.custom.audience": AUDIENCE, "access.token.claim": "true"},
        }
        client = {
            "clientId": CLIENT_ID,
            "secret": self._secret,
            "serviceAccountsEnabled": True,
            "protocolMappers": [audience],
        }
        realm = {"realm": "shop", "enabled": True, "accessTokenLifespan": lifetime}
        imports = self._home / "data/import"
        imports.mkdir(parents=True)
        (imports / "shop.json").write_text(json.dumps(realm | {"clients": [client]}))

    def start(self) -> None:
        address = [f"--http-host={HOST}", f"--http-port={self._port}", "--cache=local"]
        logging = "--log-level=info,org.keycloak.events:debug"
        self._launch(
            ["sh", self._home / "bin/kc.sh", "start-dev", "--import-realm", *address, logging],
            lambda: "Listening on" in self.log(),
            timeout=300,
            env=os.environ | {"JAVA_OPTS": " ".join(QUICK_START)},
            start_new_session=True,
        )

    def close(self) -> None:
        # While it starts, the JVM is a child of the script.
        if self.running:
            os.killpg(self.pid, signal.SIGKILL)
        self._end(signal.SIGKILL)
        super().close()

    def credential(self) -> dict[str, Any]:
        """Arguments for ces.create_credential()."""
        return {
            "identity": "OAuth Client",
            "client_id": CLIENT_ID,
            "secret": self._secret,
            "token_url": f"{self.issuer}/protocol/openid-connect/token",
            "scope": "profile email",
            "tls": 0,
        }

    def tokens_issued(self) -> int:
        return self.log().count('type="CLIENT_LOGIN"')
