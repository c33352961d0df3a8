"""Servers that limit connections, and the certificates that downloads trust."""

import datetime
import hashlib
import ipaddress
import random
import ssl
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from helpers import servers
from helpers.corpora import read
from tok_train.runtime import retries
from tok_train.runtime.errors import OutageError, TokTrainError
from tok_train.runtime.reporting import Reporter
from tok_train.transport import Fetcher, find_files, read_ahead, server

CONTENT = random.Random(0).randbytes(2_000_000)


@pytest.fixture
def site():
    with servers.serving() as site, pytest.MonkeyPatch.context() as patch:
        # Waits take no time here, so a refusal can be repeated before a connection has ended.
        patch.setattr(retries, "ATTEMPTS", 7)
        patch.setattr(read_ahead, "_BLOCK_BYTES", 100_000)
        yield site


def test_blocks_keep_to_the_connections_that_a_server_allows(site):
    site.files["a.bin"], site.rate = CONTENT, 2e6
    (file,) = find_files(f"{site.url}/a.bin", None)
    site.connections = threading.Semaphore(2)
    with file.open() as opened:
        assert opened.read() == CONTENT
    assert 0 < site.refused < 40


def test_a_listing_keeps_to_them(site):
    site.files = {f"{number:02}.txt": b"%d" % number for number in range(20)}
    site.connections, site.latency = threading.Semaphore(2), 0.02
    assert read(f"{site.url}/*.txt").texts == [str(number) for number in range(20)]
    assert site.refused


def test_a_stream_waits_for_as_long_as_others_hold_the_connections(site, monkeypatch):
    def content(file):
        with fetcher.branch() as branch, branch.open(file) as opened:
            return opened.read()

    site.files, site.has_ranges = {f"{name}.bin": CONTENT for name in "abc"}, False
    files, fetcher = find_files(f"{site.url}/*.bin", None), Fetcher(Reporter())
    monkeypatch.setattr(server, "_SECONDS_TO_GROW", 0.05)
    site.connections, site.rate = threading.Semaphore(2), 1.3e6
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(content, files)) == 3 * [CONTENT]
    assert site.refused > retries.ATTEMPTS


def test_connections_return_after_a_passing_fault(monkeypatch):
    def refuse():
        raise ConnectionResetError

    monkeypatch.setattr(server, "_SECONDS_TO_GROW", 0.01)
    limited = server.Server()
    with pytest.raises(ConnectionResetError):
        limited.connect(refuse)
    assert [limited.connect(lambda: "open") for _ in range(4)] == 4 * ["open"]


def test_one_block_that_is_always_refused_is_still_an_outage(site):
    def answer(path, request):
        is_lost = request.headers.get("Range", "").startswith("bytes=265536-")
        return servers.Answer(status=503) if is_lost else site.file(CONTENT, request)

    site.answer = answer
    with (
        pytest.raises(OutageError, match="503"),
        find_files(f"{site.url}/a", None)[0].open() as file,
    ):
        file.read()


@pytest.fixture
def certificate(tmp_path, monkeypatch):
    """For 127.0.0.1, and signed by itself. Its file is named as SSL_CERT_DIR needs."""
    x509 = pytest.importorskip("cryptography.x509")
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=test")
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(1)
    address = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    signed = builder.add_extension(address, False).sign(key, hashes.SHA256())
    # OpenSSL hashes the name without its outer two bytes.
    path = tmp_path / f"{hashlib.sha1(name.public_bytes()[2:]).digest()[3::-1].hex()}.0"
    pem, form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    path.write_bytes(
        signed.public_bytes(pem) + key.private_bytes(pem, form, serialization.NoEncryption())
    )
    for variable in ("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"):
        monkeypatch.delenv(variable, raising=False)
    return path


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE"])
def test_a_certificate_is_trusted_only_once_it_is_named(certificate, monkeypatch, variable):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate)
    with servers.serving(tls=tls) as site:
        site.files["a.txt"] = b"text"
        with pytest.raises(TokTrainError, match=r"(?i)certificate"):
            read(f"{site.url}/a.txt")
        assert not site.waits
        monkeypatch.setenv(variable, str(certificate.parent if "DIR" in variable else certificate))
        assert read(f"{site.url}/a.txt").texts == ["text"]


def test_the_store_of_the_system_is_trusted(certificate, monkeypatch):
    """Each system keeps it elsewhere, so this stands in for the function that finds it."""
    monkeypatch.setattr(
        "httpx2.create_ssl_context", lambda: ssl.create_default_context(cafile=certificate)
    )
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate)
    with servers.serving(tls=tls) as site:
        site.files["a.txt"] = b"text"
        assert read(f"{site.url}/a.txt").texts == ["text"]
