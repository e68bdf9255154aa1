"""Why a broker cannot be used, and what to do about it."""

import ssl

from paho.mqtt.reasoncodes import ReasonCode

from oddwatch.device.delivery.broker import Broker

# OpenSSL's X509_V_ERR numbers, which the ssl module does not name.
_NOT_YET_VALID, _EXPIRED = 9, 10
_UNKNOWN_AUTHORITY = 2, 7, 18, 19, 20, 21
_OTHER_NAME = 62, 64
_TOO_WEAK = 66, 67, 68


class ConnectError(Exception):
    """Says in a few words why the broker cannot be used."""

    def __init__(
        self, cause: str, remedy: str = "check the scheme, host and port, and that the broker is running"
    ) -> None:
        super().__init__(cause)
        self.remedy = remedy


class LoginError(ConnectError):
    """The broker turned down the user, the password or the client id."""


def _untrusted(broker: Broker, error: ssl.SSLCertVerificationError) -> ConnectError:
    """The error for a certificate that failed its check."""
    code = error.verify_code
    if code in _OTHER_NAME:
        remedy = f"use the host name that is on its certificate, or give it one made for {broker.url.host}"
    elif code == _EXPIRED:
        remedy = "check this machine's clock, and renew the broker's certificate or its authority's"
    elif code == _NOT_YET_VALID:
        remedy = "set this machine's clock, which is behind the certificate's first day"
    elif code in _TOO_WEAK:
        remedy = "make the certificates again, with keys of 2048 bits or more and SHA-256"
    elif broker.ca_file is None:
        remedy = "give the certificate of the authority that signed it as ca_file"
    elif code in _UNKNOWN_AUTHORITY:
        remedy = (
            f"check that {broker.ca_file} holds the authority that signed it, "
            "and that the two certificates have different subjects"
        )
    else:
        remedy = "make the broker's certificate again, as a server's, signed by the authority in ca_file"
    return ConnectError(f"its certificate is not trusted: {error.verify_message.rstrip('.')}", remedy)


def unreachable(broker: Broker, error: OSError | UnicodeError) -> ConnectError:
    """The error for a connection that failed before any MQTT was spoken."""
    if isinstance(error, UnicodeError):
        return ConnectError("not a host name")
    if isinstance(error, ssl.SSLCertVerificationError):
        return _untrusted(broker, error)
    if broker.encrypted and isinstance(error, ssl.SSLError | ConnectionResetError):
        return ConnectError(
            f"TLS failed: {getattr(error, 'reason', None) or error.strerror}",
            "check that this port is for TLS, and whether the broker wants a cert_file and key_file",
        )
    return ConnectError(error.strerror or str(error))


def turned_away(broker: Broker, code: ReasonCode | None) -> ConnectError:
    """The error for a port that is open, but gave the refusal `code` or no answer."""
    if code is None and broker.encrypted:
        remedy = "check the scheme and port, and whether the broker wants a cert_file and key_file"
        return ConnectError("no MQTT answer", remedy)
    if code is None:
        remedy = "check the scheme and port, and look in the broker's log for why it hangs up"
        return ConnectError("no MQTT answer", remedy)
    if code == "Client identifier not valid":
        return ConnectError("it refuses the client id", "set client_id or --client-id to one that it allows")
    return ConnectError(f"it answers: {code}", "look in the broker's log for the reason")
