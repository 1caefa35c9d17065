import asyncio
import base64
import gzip
import threading

import pytest

from synctop.errors import UserError
from synctop.sources.options import HttpOptions
from synctop.sources.scrapes.http import Client, Credentials, HttpError, TooMuch, addresses
from tests.rigs.keys import self_signed
from tests.sources.scrapes.serving import serving
from tests.support import free_port


def fetch(url, credentials=None, timeout_s=30, **options):
    async def once():
        client = Client(addresses(url)[0], credentials or Credentials(HttpOptions(**options)), 2**20, timeout_s)
        try:
            return await client.fetch()
        finally:
            await client.close()

    return asyncio.run(once())


def test_a_url_holds_a_hostlist():
    found = addresses("https://user1:a%2Fb@c@gpu[08-09],x:9400/m?a=1")
    assert [str(address.url) for address in found] == [f"https://{h}:9400/m?a=1" for h in ("gpu08", "gpu09", "x")]
    assert found[0].login == ("user1", "a/b@c")
    assert addresses("http://[::1]:9100")[0].url.host == "::1"


@pytest.mark.parametrize(
    "url",
    [
        "http://",
        "http://u:secret@",
        "http://u:secret@a:port",
        "http://u:secret@a:99999",
        "http://u:secret/x@a:1",
        "http://u:secret#x@a:1",
        "http://u:secret",
        "http://u:secret@gpu[1-:9400",
        "http://u:secret@gpu[1-9999]:9400",
        "http://u:secret@-a;b:1",
        "http://u:secret@a:1/\x00",
    ],
)
def test_a_bad_url_is_refused_without_its_password(url):
    with pytest.raises(UserError) as refusal:
        addresses(url)
    assert "secret" not in str(refusal.value)


@pytest.mark.parametrize(("saved", "encoding"), [("new", "utf-8"), ("new\r\n", "utf-16")])
def test_basic_and_bearer_authentication_and_a_rotated_token(tmp_path, saved, encoding):
    token = tmp_path / "token"
    token.write_text("old\n")
    credentials = Credentials(HttpOptions(bearer_token_file=token))
    with serving(lambda request: (401, {}, request.headers["Authorization"])) as server:
        assert fetch(f"http://user1:a%20b@{server}").body == b"Basic " + base64.b64encode(b"user1:a b")
        token.write_text(saved, encoding)
        assert [fetch(f"http://{server}", credentials).body for _ in range(2)] == [b"Bearer old", b"Bearer new"]


@pytest.mark.parametrize("content", [None, "", "secret\r\nX-Other: 1", "secret" * 9000])
@pytest.mark.parametrize("option", ["bearer_token_file", "ca_file"])
def test_a_bad_credentials_file_is_named_and_not_quoted(tmp_path_factory, option, content):
    path = tmp_path_factory.mktemp("files") / "file"
    if content is not None:
        path.write_text(content)
    with pytest.raises(UserError, match=str(path)) as refusal:
        Credentials(HttpOptions(**{option: path}))
    assert "secret" not in str(refusal.value)


def test_a_private_ca_must_be_named(tmp_path):
    certificate = self_signed(tmp_path / "server.crt")
    with serving(lambda _: "page", certificate) as server:
        assert fetch(f"https://{server}", ca_file=certificate).body == b"page"
        with pytest.raises(HttpError, match=r"not trusted.*--ca-file"):
            fetch(f"https://{server}")
    with serving(lambda _: "page") as server, pytest.raises(HttpError, match="TLS handshake"):
        fetch(f"https://{server}")


def test_redirects_are_followed_on_one_server_only():
    visits = []
    with serving(lambda request: visits.append(request) or "") as other:
        onward = {"/near": "/page", "/far": f"http://{other}/?key=secret", "/loop": "/loop"}
        with serving(lambda r: (302, {"Location": onward[r.path]}, "") if r.path in onward else "page") as server:
            assert fetch(f"http://{server}/near").body == b"page"
            with pytest.raises(HttpError, match=f"redirects to http://{other}, and"):
                fetch(f"http://{server}/far")
            with pytest.raises(HttpError, match="loop"):
                fetch(f"http://{server}/loop")
    assert not visits


def test_the_limit_is_on_what_an_answer_unpacks_to():
    zipped = {"Content-Encoding": "gzip"}
    answers = {
        "/small": (200, zipped, gzip.compress(b"page")),
        "/cut": (200, zipped, gzip.compress(b"page")[:-4]),
        "/bomb": (200, zipped, gzip.compress(bytes(2**24))),
        "/large": bytes(2**20 + 1),
    }
    with serving(lambda request: answers[request.path]) as server:
        assert fetch(f"http://{server}/small").body == b"page"
        for path, cause in (("cut", "damaged"), ("bomb", "larger than 1 MiB"), ("large", "larger than 1 MiB")):
            with pytest.raises(HttpError, match=cause):
                fetch(f"http://{server}/{path}")


def test_a_server_that_hangs_or_breaks_off_or_is_not_there():
    release = threading.Event()
    with serving(lambda _: release.wait() and "") as server, pytest.raises(TooMuch, match="no whole answer"):
        fetch(f"http://{server}", timeout_s=0.2)
    release.set()
    with serving(lambda _: (200, {"Content-Length": 99}, "a")) as server, pytest.raises(HttpError, match="broke"):
        fetch(f"http://{server}")
    with pytest.raises(HttpError, match=r"^connection refused$"):
        fetch(f"http://127.0.0.1:{free_port()}")
