"""Ed25519 keys in the PEM files that OpenSSL reads. cryptography is imported only once there is a key."""

import base64
import os
import re
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from oddwatch.edge.errors import InputError

SIGNATURE_BYTES = 64

Signer = Callable[[bytes], bytes]

# The DER form of every Ed25519 public key begins alike.
_PUBLIC = re.compile(r"MCowBQYDK2VwAyEA[A-Za-z0-9+/]{43}=")
_PRIVATE = re.compile(r"PRIVATE KEY|MC4CAQAwBQYDK2Vw")
_MAX_FILE_BYTES = 16_384


def public_path(private: Path) -> Path:
    """Where `generate` puts the public half."""
    return Path(f"{private}.pub")


def generate(path: Path) -> str:
    """Write a new pair, replacing neither file, and return the public key as one line."""
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
    from cryptography.hazmat.primitives.serialization import (
        Encoding,
        NoEncryption,
        PrivateFormat,
        PublicFormat,
    )

    key = Ed25519PrivateKey.generate()
    private = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    public = key.public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo)
    with ExitStack() as undo:
        for target, content, mode in (path, private, 0o600), (public_path(path), public, 0o644):
            try:
                with open(os.open(target, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
                    undo.callback(target.unlink)
                    file.write(content)
                    file.flush()
                    os.fsync(file.fileno())
            except FileExistsError:
                raise InputError(
                    f"{target} exists, and keys are never replaced: give another name."
                ) from None
            except OSError as error:
                raise InputError(
                    f"Cannot write {target} ({error.strerror}): choose a folder that exists and is writable."
                ) from None
        undo.pop_all()
    return public.decode().splitlines()[1]


def read_signer(path: Path) -> Signer:
    """The function that signs with the private key in `path`."""
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
    from cryptography.hazmat.primitives.serialization import load_pem_private_key

    if _PRIVATE.search(str(path)):
        raise InputError("--key takes the name of the key's file, not its content.")
    text = _read(path, "give the file made by `oddwatch keygen`")
    if _PUBLIC.search(text):
        raise InputError(f"{path} is the public key: give the private one, whose name has no .pub.")
    with suppress(ValueError, TypeError, UnsupportedAlgorithm):
        key = load_pem_private_key(text.encode(), None)
        if isinstance(key, Ed25519PrivateKey):
            return key.sign
    raise InputError(f"{path} is not an unencrypted Ed25519 key in PEM: make one with `oddwatch keygen`.")


class TrustedKeys:
    """Public keys, each given as its text or as the path of a file that holds one or more."""

    def __init__(self, entries: Sequence[str]) -> None:
        self._keys = [base64.b64decode(key)[-32:] for entry in entries for key in _public_keys(entry)]

    def __len__(self) -> int:
        return len(self._keys)

    def signed(self, signature: bytes, content: bytes) -> bool:
        """Whether one of the keys made `signature`."""
        for key in self._keys:
            from cryptography.exceptions import InvalidSignature
            from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

            with suppress(InvalidSignature):
                Ed25519PublicKey.from_public_bytes(key).verify(signature, content)
                return True
        return False


def _public_keys(entry: str) -> list[str]:
    remedy = "give the line that `oddwatch keygen` printed, or the path of its .pub file"
    text = entry
    if not (_PUBLIC.search(entry) or _PRIVATE.search(entry)):
        text = _read(Path(os.path.expanduser(entry)), remedy)
    if _PRIVATE.search(text):
        raise InputError(f"A trusted key is a private key, which should stay off the device: {remedy}.")
    # A key that is commented out has been withdrawn.
    if keys := _PUBLIC.findall(re.sub("#.*", "", text)):
        return keys
    raise InputError(f"{entry} holds no Ed25519 public key in PEM: {remedy}.")


def _read(path: Path, remedy: str) -> str:
    try:
        with path.open("rb") as file:
            content = file.read(_MAX_FILE_BYTES)
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", "not a file name")
        raise InputError(f"Cannot read the key {path} ({cause}): {remedy}.") from None
    return content.decode("utf-16" if content[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig", "replace")
