"""A real Kafka that logs clients in as Event Hubs does, and as secured Kafka clusters do."""

import base64
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from confluent_kafka.admin._acl import AclBinding, AclBindingFilter

from .broker import TIMEOUT
from .certificates import Authority
from .kafka import QUICK_START, Kafka
from .ports import HOST

POLICY = "SendPolicy"
FABRIC_HUB = "es_fabric"
USER = "alice"

# A listener knows one password for the user $ConnectionString, so each string has its own.
_LISTENERS = {
    "HUB": "SASL_SSL",
    "FABRIC": "SASL_SSL",
    "EMULATOR": "SASL_PLAINTEXT",
    "SASL": "SASL_SSL",
    "TLS": "SSL",
    "MUTUAL": "SSL",
    "MISNAMED": "SSL",
}
_MODULES = "org.apache.kafka.common.security"


def new_key() -> str:
    return base64.b64encode(secrets.token_bytes(32)).decode()


def connection_string(key: str) -> str:
    return f"Endpoint=sb://{HOST}/;SharedAccessKeyName={POLICY};SharedAccessKey={key}"


class SecuredKafka(Kafka):
    """Its listeners, by their names in self.addresses:

    HUB       POLICY's key, or an unsigned token whose scope is https://127.0.0.1
    FABRIC    self.fabric_string, which has an EntityPath
    EMULATOR  self.emulator_string or USER's password, without TLS
    SASL      USER's password, by PLAIN or SCRAM
    TLS       no login
    MUTUAL    a certificate of self.authority
    MISNAMED  no login, and a certificate for another host
    """

    def __init__(self, java_options: Sequence[str] = QUICK_START) -> None:
        self.key = new_key()
        self.password = f"'{secrets.token_hex(8)};%' "
        self.fabric_string = f"{connection_string(self.key)};EntityPath={FABRIC_HUB}"
        self.emulator_string = (
            f"Endpoint=sb://{HOST};SharedAccessKeyName=RootManageSharedAccessKey;"
            "SharedAccessKey=SAS_KEY_VALUE;UseDevelopmentEmulator=true"
        )
        super().__init__(
            listeners=_LISTENERS,
            java_options=java_options,
            format_options=[
                f'--add-scram=SCRAM-SHA-{bits}=[name={USER},password="{self.password}"]'
                for bits in (256, 512)
            ],
        )
        self.authority = Authority(self.directory, "authority")
        self.properties |= self._tls_properties() | self._login_properties()
        self.properties |= {
            "message.max.bytes": 1_046_528,
            # Event Hubs creates a hub for a client that allows it, so ces must not.
            "auto.create.topics.enable": "true",
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "allow.everyone.if.no.acl.found": "true",
            "super.users": "User:ANONYMOUS",
            "num.network.threads": 1,
        }

    def restrict(self, topic: str, operation: str) -> None:
        """Those who log in may do only this with the topic, until unrestrict()."""
        binding = AclBinding("TOPIC", topic, "LITERAL", "User:*", "*", operation, "ALLOW")
        self.admin.create_acls([binding])[binding].result(TIMEOUT)

    def unrestrict(self, topic: str) -> None:
        bindings = AclBindingFilter("TOPIC", topic, "LITERAL", "User:*", "*", "ANY", "ANY")
        self.admin.delete_acls([bindings])[bindings].result(TIMEOUT)

    @contextmanager
    def without_cluster_right(self, operation: str) -> Iterator[None]:
        """Meanwhile, those who log in may not do this with the cluster as a whole."""
        rule = ("BROKER", "kafka-cluster", "LITERAL", "User:*", "*", operation, "DENY")
        binding, bindings = AclBinding(*rule), AclBindingFilter(*rule)
        self.admin.create_acls([binding])[binding].result(TIMEOUT)
        try:
            yield
        finally:
            self.admin.delete_acls([bindings])[bindings].result(TIMEOUT)

    def _tls_properties(self) -> dict[str, str | int]:
        trusted = self.directory / "trusted.pem"
        trusted.write_text(self.authority.certificate)
        misnamed = self.authority.issue("other", "DNS:other.invalid")
        return {
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": str(self.authority.issue("broker", f"IP:{HOST}").bundle),
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": str(trusted),
            "listener.name.mutual.ssl.client.auth": "required",
            "listener.name.misnamed.ssl.keystore.location": str(misnamed.bundle),
        }

    def _login_properties(self) -> dict[str, str | int]:
        plain = f"{_MODULES}.plain.PlainLoginModule required"
        user = f'user_{USER}="{self.password}"'
        scram = f"{_MODULES}.scram.ScramLoginModule required"
        logins = {
            "hub": {
                "PLAIN": f'{plain} user_$ConnectionString="{connection_string(self.key)}"',
                "OAUTHBEARER": f"{_MODULES}.oauthbearer.OAuthBearerLoginModule required"
                ' unsecuredLoginStringClaim_sub="broker"'
                f' unsecuredValidatorRequiredScope="https://{HOST}"',
            },
            "fabric": {"PLAIN": f'{plain} user_$ConnectionString="{self.fabric_string}"'},
            "emulator": {
                "PLAIN": f'{plain} {user} user_$ConnectionString="{self.emulator_string}"'
            },
            "sasl": {"PLAIN": f"{plain} {user}", "SCRAM-SHA-256": scram, "SCRAM-SHA-512": scram},
        }
        # With this, the broker closes a connection whose token has lapsed.
        properties: dict[str, str | int] = {
            "listener.name.hub.oauthbearer.connections.max.reauth.ms": 3_600_000
        }
        for listener, mechanisms in logins.items():
            prefix = f"listener.name.{listener}"
            properties[f"{prefix}.sasl.enabled.mechanisms"] = ",".join(mechanisms)
            for mechanism, module in mechanisms.items():
                properties[f"{prefix}.{mechanism.lower()}.sasl.jaas.config"] = f"{module};"
        return properties
