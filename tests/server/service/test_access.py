import os
import stat
import subprocess
from pathlib import Path

import pytest

import nodestep
from nodestep._rpc.private_server import PrivateServer
from nodestep_server.service.access import configure_access
from support.graphs import chain
from support.servers import run_command, running_server
from support.tools import need

TOKEN = "a-token-for-these-tests"


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    need("openssl")
    folder = tmp_path_factory.mktemp("keys")
    for name in ("server", "client", "stranger"):
        command = (
            "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 "
            f"-subj /CN={name} -addext subjectAltName=IP:127.0.0.1 "
            f"-keyout {name}.key -out {name}.pem"
        )
        subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    (folder / "token").write_text(TOKEN + "\r\n")
    (folder / "wrong").write_text(TOKEN.upper())
    return folder


def tls(keys):
    return ["--tls-cert", keys / "server.pem", "--tls-key", keys / "server.key"]


def test_tls_and_a_token(keys, capfd):
    with running_server(*tls(keys), env={**os.environ, "NODESTEP_TOKEN": TOKEN}) as server:
        url = f"{server.url}?ca={keys}/server.pem"
        with nodestep.open(chain(2), f"{url}&token_file={keys}/token") as session:
            assert len(list(session.trace([[[0, 0, 0, 0]]]))) == 2
            (worker,) = server.workers()
            assert TOKEN.encode() not in Path(f"/proc/{worker}/environ").read_bytes()
        for refused in (url, f"{url}&token_file={keys}/wrong"):
            with pytest.raises(nodestep.AccessError, match="token is missing or wrong"):
                nodestep.open(chain(1), refused)
        with pytest.raises(nodestep.LinkError, match=r"Check \?ca=FILE"):
            nodestep.open(chain(1), f"{server.url}?ca={keys}/stranger.pem")
        with pytest.raises(nodestep.LinkError, match="write grpcs://"):
            nodestep.open(chain(1), server.url.replace("grpcs", "grpc"))
    assert TOKEN not in capfd.readouterr().err


def test_client_certificates(keys):
    with running_server(*tls(keys), "--client-ca", keys / "client.pem") as server:
        url = f"{server.url}?ca={keys}/server.pem"
        nodestep.open(chain(1), f"{url}&cert={keys}/client.pem&key={keys}/client.key").close()
        for refused in (url, f"{url}&cert={keys}/stranger.pem&key={keys}/stranger.key"):
            with pytest.raises(nodestep.LinkError):
                nodestep.open(chain(1), refused)


def test_beyond_loopback_needs_tls_and_a_token_or_a_warning(keys, caplog):
    """Only the decision is tested: nothing here listens."""
    pair, token = (keys / "server.pem", keys / "server.key"), keys / "token"
    for files in [(None, None, None, None), (*pair, None, None), (None, None, None, token)]:
        with pytest.raises(nodestep.UsageError, match="not loopback"):
            configure_access("0.0.0.0", *files, insecure=False)
    assert configure_access("0.0.0.0", *pair, None, token, insecure=False).scheme == "grpcs"
    assert not caplog.text
    assert configure_access("0.0.0.0", None, None, None, None, insecure=True).scheme == "grpc"
    assert "INSECURE" in caplog.text


def test_a_key_that_does_not_match_is_explained(keys):
    files = ["--tls-cert", keys / "server.pem", "--tls-key", keys / "client.key"]
    result = run_command("serve", "--listen", "127.0.0.1:0", *files, module="nodestep_server")
    assert (result.returncode, "the certificate's own" in result.stderr) == (2, True)


def test_only_its_user_can_reach_the_private_server():
    server = PrivateServer("local")
    try:
        folder = Path(server.address().removeprefix("unix:")).parent
        assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    finally:
        server.close()
    assert not folder.exists()
