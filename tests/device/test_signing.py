import stat
import subprocess
import sys

import pytest

from oddwatch.device.fleet.signing import TrustedKeys, generate, read_signer
from oddwatch.edge.errors import InputError


def test_keygen_makes_a_private_file_and_prints_the_public_key(oddwatch, tmp_path):
    printed = oddwatch("keygen", "-o", "fleet.key").split('"')[1]
    assert stat.S_IMODE((tmp_path / "fleet.key").stat().st_mode) == 0o600
    signature = read_signer(tmp_path / "fleet.key")(b"model")
    other = generate(tmp_path / "other")
    for entry in printed, "fleet.key.pub", (tmp_path / "fleet.key.pub").read_text():
        assert TrustedKeys([other, entry]).signed(signature, b"model")
        assert not TrustedKeys([entry]).signed(signature, b"another")
    assert not TrustedKeys([other]).signed(signature, b"model")


@pytest.mark.parametrize("existing", ["key", "key.pub"])
def test_keygen_replaces_nothing_and_leaves_no_half_pair(oddwatch, tmp_path, existing):
    (tmp_path / existing).write_text("mine")
    assert "never replaced" in oddwatch("keygen", "-o", "key", fails=True)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {existing: "mine"}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_keys_saved_on_windows_still_work(tmp_path, encoding):
    generate(tmp_path / "key")
    for path in tmp_path.iterdir():
        path.write_text(f"\n{path.read_text()}\n", encoding=encoding, newline="\r\n")
    assert TrustedKeys([str(tmp_path / "key.pub")]).signed(read_signer(tmp_path / "key")(b"x"), b"x")


def test_a_key_that_is_commented_out_is_not_trusted(tmp_path):
    (tmp_path / "keys").write_text(
        f"# {generate(tmp_path / 'old')}\n{generate(tmp_path / 'new')}  # laptop\n"
    )
    keys = TrustedKeys([str(tmp_path / "keys")])
    assert [keys.signed(read_signer(tmp_path / name)(b"x"), b"x") for name in ("old", "new")] == [False, True]


def test_wrong_keys_are_named_and_secrets_are_not_repeated(tmp_path):
    generate(tmp_path / "key")
    secret = (tmp_path / "key").read_text().splitlines()[1]
    (tmp_path / "junk").write_bytes(bytes(range(256)))
    for entry, cause in [("key", "private key"), ("junk", "no Ed25519"), ("absent", "Cannot read")]:
        with pytest.raises(InputError, match=cause):
            TrustedKeys([str(tmp_path / entry)])
    for entry, cause in [("key.pub", "is the public key"), ("junk", "not an"), ("absent", "Cannot read")]:
        with pytest.raises(InputError, match=cause):
            read_signer(tmp_path / entry)
    with pytest.raises(InputError, match="private key") as caught:
        TrustedKeys([secret])
    assert secret not in str(caught.value)


def test_a_device_without_keys_does_not_load_cryptography(tmp_path):
    code = (
        "import pathlib, sys; from oddwatch.device.fleet.rollout import Rollout;"
        "Rollout(None, 'pi', pathlib.Path(), []); assert 'cryptography' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True, cwd=tmp_path)
