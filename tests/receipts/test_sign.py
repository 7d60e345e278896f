import base64
import hashlib
import stat
import subprocess

import orjson
import pytest
from cryptography.hazmat.primitives import serialization as pem
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from receipts import keys, reading, sign
from receipts.authenticity import Authenticity
from receipts.errors import InputError
from tests.receipts import samples as s
from tests.receipts.test_reading import RESAVES
from tests.support.needs import tool

KEY = Ed25519PrivateKey.from_private_bytes(bytes(range(32)))
OTHER = Ed25519PrivateKey.from_private_bytes(bytes(32))
RECEIPT = s.encode(s.success())


def sealed(key=KEY):
    return orjson.loads(sign.envelope(RECEIPT, "receipt.json", key))


def statement():
    return orjson.loads(base64.b64decode(sealed()["payload"]))


def signed_by_hand(payload):
    kind = b"application/vnd.in-toto+json"
    signature = KEY.sign(b"DSSEv1 28 " + kind + b" " + str(len(payload)).encode() + b" " + payload)
    signatures = [{"sig": base64.b64encode(signature).decode()}]
    return sealed() | {"payload": base64.b64encode(payload).decode(), "signatures": signatures}


def check(envelope, data=RECEIPT):
    raw = envelope if isinstance(envelope, bytes) else orjson.dumps(envelope)
    return sign.authenticate(data, reading.parse(data).content, raw, KEY.public_key())


def test_the_subject_is_the_receipt_file():
    digest = {"sha256": hashlib.sha256(RECEIPT).hexdigest()}
    assert statement()["subject"] == [{"name": "receipt.json", "digest": digest}]
    assert statement().keys() == {"_type", "subject", "predicateType", "predicate"}
    assert check(sealed()) is Authenticity.VERIFIED
    assert check(signed_by_hand(orjson.dumps(statement()))) is Authenticity.VERIFIED


def test_a_file_name_need_not_be_utf8():
    assert check(sign.envelope(RECEIPT, "\udcff.json", KEY)) is Authenticity.VERIFIED


def test_the_url_alphabet_a_cosigner_and_a_wrong_keyid_are_accepted():
    envelope = sealed()
    signature = envelope["signatures"][0]["sig"]
    url_safe = signature.translate(str.maketrans("+/", "-_", "="))
    assert url_safe != signature.rstrip("=")
    envelope["signatures"] = [*sealed(OTHER)["signatures"], {"keyid": "hint", "sig": url_safe}]
    assert check(envelope) is Authenticity.VERIFIED


def test_another_key_or_a_changed_payload_is_foreign():
    forged = base64.b64encode(orjson.dumps(statement() | {"predicate": {"a": 1}})).decode()
    assert check(sealed(OTHER)) is Authenticity.FOREIGN
    assert check(sealed() | {"payload": forged}) is Authenticity.FOREIGN
    assert check(sealed() | {"signatures": []}) is Authenticity.FOREIGN


def test_an_edited_receipt_or_another_run_is_stale():
    assert check(sealed(), s.encode(s.success() | {"durationMs": 1})) is Authenticity.STALE


@pytest.mark.parametrize("resave", RESAVES)
def test_a_resave_is_named_as_the_cause_and_still_fails(resave):
    assert check(sealed(), RESAVES[resave](RECEIPT.decode())) is Authenticity.RESAVED


@pytest.mark.parametrize("resave", ["bom", "utf-16", "crlf"])
def test_a_resaved_envelope_still_verifies(resave):
    assert check(RESAVES[resave](s.encode(sealed()).decode())) is Authenticity.VERIFIED


@pytest.mark.parametrize(
    "envelope",
    [
        b"",
        b"[]",
        sealed() | {"payload": "!"},
        sealed() | {"payloadType": "text/plain"},
        signed_by_hand(b"not json"),
        signed_by_hand(orjson.dumps(statement() | {"_type": "x"})),
        signed_by_hand(orjson.dumps(statement() | {"predicateType": "urn:other"})),
    ],
    ids=range(7),
)
def test_what_is_no_envelope_for_a_receipt_is_damaged(envelope):
    assert check(envelope) is Authenticity.DAMAGED


def test_only_a_verified_signature_or_no_demand_passes():
    assert {each for each in Authenticity if not each.failed} == {
        "verified",
        "unsigned",
        "unchecked",
    }


def test_keygen_writes_a_private_pair(world):
    assert world.cli("receipts", "keygen", "team", umask=0).status == 0
    private, public = world.project / "team.key", world.project / "team.pub"
    assert stat.S_IMODE(private.stat().st_mode) == 0o600
    assert keys.load_private_key(private).public_key() == keys.load_public_key(public)


@pytest.mark.parametrize("existing", ["team.key", "team.pub"])
def test_keygen_overwrites_nothing_and_leaves_no_half_pair(tmp_path, existing):
    (tmp_path / existing).write_text("mine")
    with pytest.raises(InputError, match=f"{existing}: File exists"):
        keys.generate(str(tmp_path / "team"))
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {existing: "mine"}


def private_pem(key, encryption=None):
    chosen = encryption or pem.NoEncryption()
    return key.private_bytes(pem.Encoding.PEM, pem.PrivateFormat.PKCS8, chosen)


def public_pem(key):
    return key.public_key().public_bytes(pem.Encoding.PEM, pem.PublicFormat.SubjectPublicKeyInfo)


CURVE = ec.derive_private_key(7, ec.SECP256R1())


@pytest.mark.parametrize(
    ("load", "data", "cause"),
    [
        (keys.load_private_key, public_pem(KEY), "is a public key"),
        (keys.load_private_key, private_pem(KEY, pem.BestAvailableEncryption(b"x")), "passphrase"),
        (keys.load_private_key, private_pem(CURVE), "not an Ed25519 key"),
        (keys.load_private_key, b"", "not a PKCS #8"),
        (keys.load_private_key, b"\xff\xd8\xff", "not a key in PEM"),
        (keys.load_public_key, private_pem(KEY), "is a private key"),
        (keys.load_public_key, public_pem(CURVE), "not an Ed25519 key"),
        (keys.load_public_key, b"ssh-ed25519 AAAA", "not a public key in PEM"),
    ],
    ids=range(8),
)
def test_a_wrong_key_file_is_explained(tmp_path, load, data, cause):
    (tmp_path / "key").write_bytes(data)
    with pytest.raises(InputError, match=cause):
        load(tmp_path / "key")


@pytest.mark.parametrize("resave", ["bom", "utf-16", "crlf"])
def test_a_resaved_key_is_the_same_key(tmp_path, resave):
    (tmp_path / "key").write_bytes(RESAVES[resave](public_pem(KEY).decode()))
    assert keys.load_public_key(tmp_path / "key") == KEY.public_key()


def with_changed_payload():
    payload = base64.b64decode(sealed()["payload"]).replace(b"success", b"failure")
    return sealed() | {"payload": base64.b64encode(payload).decode()}


def test_securesystemslib_accepts_the_envelope_and_rejects_a_changed_one():
    from securesystemslib.dsse import Envelope
    from securesystemslib.exceptions import VerificationError
    from securesystemslib.signer import SSlibKey

    key = SSlibKey.from_crypto(KEY.public_key(), keyid=sealed()["signatures"][0]["keyid"])
    assert Envelope.from_dict(sealed()).verify([key], 1)
    with pytest.raises(VerificationError):
        Envelope.from_dict(with_changed_payload()).verify([key], 1)


def cosign_accepts(world, receipt, envelope, public_key):
    command = [tool("cosign") / "bin/cosign", "verify-blob-attestation", "--key", public_key]
    command += ["--signature", envelope, "--type", sign.PREDICATE_TYPE, "--insecure-ignore-tlog"]
    done = subprocess.run([*command, receipt], env=world.env, capture_output=True, timeout=60)
    assert (done.returncode == 0) == (b"Verified OK" in done.stderr), done.stderr
    return done.returncode == 0


@pytest.mark.slow
def test_cosign_accepts_the_envelope_and_rejects_a_changed_one(world):
    receipt = s.save(world.out / "receipt.json", s.success())
    good = s.save(world.out / "good.json", sealed())
    bad = s.save(world.out / "bad.json", with_changed_payload())
    (public := world.out / "key.pub").write_bytes(public_pem(KEY))
    assert cosign_accepts(world, receipt, good, public)
    assert not cosign_accepts(world, receipt, bad, public)
    assert not cosign_accepts(world, s.save(receipt, s.failure()), good, public)
