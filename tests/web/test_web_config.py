import asyncio
import base64
import contextlib
import ssl
import subprocess
import threading

import bcrypt
import pytest

from sandbox_exporter.errors import UserError
from sandbox_exporter.web import web_config
from tests.support.certificates import issue
from tools.programs import program

TLS = "tls_server_config:\n  cert_file: server.crt\n  key_file: server.key\n"
MUTUAL = TLS + "  client_auth_type: RequireAndVerifyClientCert\n  client_ca_file: ca.crt\n"


def users(**passwords):
    hashes = {name: bcrypt.hashpw(text.encode()[:72], bcrypt.gensalt(4)).decode() for name, text in passwords.items()}
    return "basic_auth_users:\n" + "".join(f"  {name}: {hashed}\n" for name, hashed in hashes.items())


def basic(login):
    return "Basic " + base64.b64encode(login.encode()).decode()


@pytest.fixture
def folder(tmp_path):
    issue(tmp_path, "ca")
    issue(tmp_path, "server", by="ca")
    issue(tmp_path, "client", by="ca", names="DNS:prometheus.test")
    return tmp_path


@pytest.fixture
def load(folder):
    def load(text):
        (folder / "web.yml").write_bytes(text.encode())
        return web_config.WebConfig(str(folder / "web.yml"))

    return load


@pytest.fixture
def checked(monkeypatch):
    """The hash and thread of every bcrypt check."""
    calls, check = [], bcrypt.checkpw

    def spy(password, hashed):
        calls.append((hashed, threading.current_thread()))
        return check(password, hashed)

    monkeypatch.setattr(bcrypt, "checkpw", spy)
    return calls


async def greeting(config, folder, client=None, *, trust="ca", newest=ssl.TLSVersion.TLSv1_3):
    """The cipher over which a server with this config greets the client, or None if it will not."""

    async def greet(_, writer):
        writer.write(b"hello")
        writer.close()

    context = ssl.create_default_context(cafile=folder / f"{trust}.crt")
    context.maximum_version = newest
    if client:
        context.load_cert_chain(folder / f"{client}.crt", folder / f"{client}.key")
    async with await asyncio.start_server(greet, "127.0.0.1", 0, ssl=config.ssl_context) as server:
        with contextlib.suppress(OSError):
            reader, writer = await asyncio.open_connection(*server.sockets[0].getsockname(), ssl=context)
            with contextlib.closing(writer):
                cipher = writer.get_extra_info("cipher")[0]
                return cipher if await reader.read() == b"hello" else None
    return None


@pytest.mark.parametrize(
    ("text", "encrypts", "authenticates"),
    [
        ("", False, False),
        (TLS, True, False),
        (MUTUAL.replace("RequireAndVerifyClientCert", "VerifyClientCertIfGiven"), True, False),
        (MUTUAL, True, True),
        (users(scraper="secret"), False, True),
        ("\ufeff" + MUTUAL.lower().replace("\n", "\r\n\r\n"), True, True),
    ],
    ids=["empty", "tls", "optional client", "mutual", "users", "saved on windows"],
)
def test_only_users_or_required_certificates_count_as_a_credential(load, text, encrypts, authenticates):
    config = load(text)
    assert (config.ssl_context is not None, config.authenticates) == (encrypts, authenticates)


async def test_only_the_right_password_of_the_right_user_is_accepted(load):
    config = load(users(scraper="sé:cret", viewer="x" * 80))
    assert await config.accepts(basic("scraper:sé:cret"))
    assert await config.accepts(basic("viewer:" + "x" * 80).replace("Basic", "basic"))
    wrong = ["scraper:other", "scraper:", "scraper", "viewer:sé:cret", "nobody:sé:cret", "nobody:" + "x" * 80, ":\0"]
    malformed = [
        "",
        "Basic",
        "Basic !!!",
        "Basic é",
        "Basic \udcff",
        basic("scraper:sé:cret").replace("Basic", "Bearer"),
    ]
    for header in [*map(basic, wrong), *malformed]:
        assert not await config.accepts(header), header


async def test_a_good_login_is_hashed_once_and_off_the_event_loop(load, checked):
    config = load(users(scraper="secret"))
    assert all(await asyncio.gather(*(config.accepts(basic("scraper:secret")) for _ in range(100))))
    assert await config.accepts(basic("scraper:secret"))
    [(_, thread)] = checked
    assert thread is not threading.current_thread()


async def test_an_unknown_user_costs_the_same_as_a_wrong_password(load, checked):
    config = load(users(scraper="secret"))
    assert not await config.accepts(basic("scraper:wrong"))
    assert not await config.accepts(basic("nobody:secret"))
    assert checked == [checked[0]] * 2


async def test_many_wrong_passwords_are_bounded_and_leave_a_known_client_in(load, checked):
    config = load(users(scraper="secret"))
    assert await config.accepts(basic("scraper:secret"))
    logins = [f"scraper:{number}" for number in range(200)] + ["scraper:secret"]
    assert await asyncio.gather(*(config.accepts(basic(login)) for login in logins)) == [False] * 200 + [True]
    assert len(checked) == 1 + web_config.MAX_WAITING_CHECKS


@pytest.mark.parametrize("edit", [users(scraper="new", viewer="x"), users(viewer="secret"), "", "a: ["], ids=range(4))
async def test_a_changed_file_shuts_out_the_old_password(load, folder, edit):
    config = load(users(scraper="secret"))
    assert await config.accepts(basic("scraper:secret"))
    (folder / "web.yml").write_text(edit)
    assert not await config.accepts(basic("scraper:secret"))
    (folder / "web.yml").write_text(users(replacement="new"))
    assert await config.accepts(basic("replacement:new"))


async def test_client_certificates_need_the_authority_and_an_allowed_name(load, folder):
    issue(folder, "other-ca")
    issue(folder, "foreign", by="other-ca", names="DNS:prometheus.test")
    issue(folder, "neighbour", by="ca", names="DNS:neighbour.test")

    async def admitted(config):
        return [name for name in ("client", "neighbour", "foreign", None) if await greeting(config, folder, name)]

    assert await admitted(load(MUTUAL)) == ["client", "neighbour"]
    assert await admitted(load(MUTUAL + "  client_allowed_sans: [prometheus.test]\n")) == ["client"]
    assert await admitted(load(MUTUAL + "  client_allowed_sans: []\n")) == []


async def test_versions_and_ciphers_are_enforced(load, folder):
    old = ssl.TLSVersion.TLSv1_2
    assert not await greeting(load(TLS + "  min_version: TLS13\n"), folder, newest=old)
    assert not await greeting(load(TLS + "  cipher_suites: [TLS_AES_128_GCM_SHA256]\n"), folder, newest=old)
    config = load(TLS + "  cipher_suites: [TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256]\n")
    assert await greeting(config, folder, newest=old) == "ECDHE-ECDSA-CHACHA20-POLY1305"


async def test_renewed_certificates_and_authorities_apply_to_the_next_connection(load, folder):
    config = load(MUTUAL)
    issue(folder, "next-ca")
    issue(folder, "next-client", by="next-ca")
    certificate, key = issue(folder, "next", by="next-ca")
    certificate.rename(folder / "server.crt")
    assert await greeting(config, folder, "client"), "half a renewal must leave the old pair in use"
    key.rename(folder / "server.key")
    assert await greeting(config, folder, "client", trust="next-ca")
    assert not await greeting(config, folder, trust="next-ca")
    (folder / "ca.crt").write_bytes((folder / "next-ca.crt").read_bytes())
    assert await greeting(config, folder, "next-client", trust="next-ca")
    assert not await greeting(config, folder, "client", trust="next-ca")


def test_headers_take_their_usual_spelling(load):
    assert load("http_server_config:\n  headers: {x-frame-options: deny}\n").headers == {"X-Frame-Options": "deny"}


@pytest.mark.parametrize(
    ("text", "named"),
    [
        (TLS + "  curve_preferences: [X25519]\n", "tls_server_config.curve_preferences is not supported"),
        ("tls_server_config: {key: hunter2}", "tls_server_config.key is not supported"),
        ("rate_limit: {interval: 1s}", "rate_limit is not supported"),
        ("http_server_config: {http2: true}", "http2 is not supported"),
        ("tls_server_config: {certfile: a}", "did you mean cert_file"),
        ("tls_server_config: {cert_file: server.crt}", "needs both"),
        ("tls_server_config:\n  cert_file:\n  key_file:\n", "needs both"),
        (TLS.replace("server.key", "missing.key"), "cannot read .*missing.key"),
        (TLS.replace("server.key", "client.key"), "not a PEM certificate and its key"),
        (MUTUAL.replace("ca.crt", "ca.key"), "holds no PEM certificate"),
        (TLS + "  min_version: TLS10\n", "min_version 'TLS10'"),
        (TLS + "  min_version: TLS13\n  max_version: TLS12\n", "above max_version"),
        (TLS + "  cipher_suites: [TLS_RSA_WITH_RC4_128_SHA]\n", "TLS_RSA_WITH_RC4_128_SHA"),
        (MUTUAL.replace("RequireAndVerify", "RequireAny"), "'RequireAnyClientCert' is not supported"),
        (TLS + "  client_ca_file: ca.crt\n", "go together"),
        (TLS + "  client_auth_type: RequireAndVerifyClientCert\n", "go together"),
        (TLS + "  client_allowed_sans: [a]\n", "client_allowed_sans needs"),
        ("http_server_config: {headers: {Set-Cookie: a}}", "'Set-Cookie' is not supported"),
        ('http_server_config: {headers: {X-Frame-Options: "a\\r\\nb: c"}}', "line break"),
        ("basic_auth_users: {scraper: hunter2}", "'scraper' is not a bcrypt hash"),
        (users(scraper="a").replace("$04$", "$31$"), "cost 4 to 16"),
        ("basic_auth_users:\n  scraper:\n", "no user with a hash"),
        ("basic_auth_users: {'scraper:hunter2': a}", "has a colon"),
    ],
    ids=lambda value: "" if ":" in value else value,
)
def test_what_cannot_be_honoured_is_refused_by_name(load, text, named):
    with pytest.raises(UserError, match=named) as refusal:
        load(text)
    assert "hunter2" not in str(refusal.value)


def test_an_encrypted_key_is_refused_without_a_prompt(load, folder):
    lock = ["pkey", "-in", "server.key", "-out", "locked.key", "-aes128", "-passout", "pass:secret"]
    subprocess.run([program("openssl"), *lock], cwd=folder, check=True)
    with pytest.raises(UserError, match="is encrypted"):
        load(TLS.replace("server.key", "locked.key"))
