"""A private certificate authority, made with the openssl program."""

from dataclasses import dataclass
from pathlib import Path

from . import programs


@dataclass(frozen=True)
class KeyPair:
    certificate: str
    key: str
    # Both in one file, as Kafka and Python's ssl module read them.
    bundle: Path


class Authority:
    def __init__(self, directory: Path, name: str) -> None:
        self._directory = directory
        self._own = self._create(name)
        self.certificate = self._own.certificate

    def issue(self, name: str, valid_for: str) -> KeyPair:
        """valid_for is a subject's alternative name, such as IP:127.0.0.1."""
        return self._create(
            name,
            *("-CA", self._own.bundle, "-CAkey", self._own.bundle),
            *("-addext", "basicConstraints=CA:FALSE", "-addext", f"subjectAltName={valid_for}"),
        )

    def _create(self, name: str, *options: str | Path) -> KeyPair:
        bundle = self._directory / f"{name}.pem"
        request = ["openssl", "req", "-x509", "-days", "2", "-subj", f"/CN={name}"]
        new_key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
        certificate = programs.run([*request, *new_key, "-keyout", bundle, *options])
        key = bundle.read_text()
        bundle.write_text(key + certificate)
        return KeyPair(certificate, key, bundle)
