"""The token that a server makes for itself."""

import os
import re
import stat
import subprocess
import sys
import zipfile

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

import nodestep
from nodestep._rpc.endpoint import parse_endpoint
from support.graphs import chain
from support.servers import eventually, run_command, running_server


def port_of(server):
    return server.url.rpartition(":")[2]


def token_file(state_home, server):
    (path,) = state_home.glob(f"nodestep/tokens/*-{port_of(server)}")
    return path


@pytest.fixture
def stranger(server, monkeypatch, tmp_path):
    """Another user, or the far end of a tunnel: neither can read the owner's files."""
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "elsewhere"))


def test_the_owner_needs_no_option_for_any_of_their_servers(server, state_home, monkeypatch):
    with running_server(host="localhost") as second:
        monkeypatch.setenv("NODESTEP_TOKEN", "meant-for-some-other-server")
        for url in (server.url, server.url.replace("127.0.0.1", "localhost"), second.url):
            nodestep.open(chain(1), url).close()
        path = token_file(state_home, second)
        assert path.read_text().strip() == second.token != server.token
        assert [stat.S_IMODE(each.stat().st_mode) for each in (path, path.parent)] == [0o600, 0o700]
    assert not path.exists()


def test_others_are_refused_and_told_where_the_token_is(server, state_home, stranger):
    for url in (server.url, f"{server.url}?token=a-wrong-guess"):
        with pytest.raises(nodestep.AccessError) as refusal:
            nodestep.open(chain(1), url)
        assert str(token_file(state_home, server)) in str(refusal.value)
        assert server.token not in str(refusal.value)
        assert "a-wrong-guess" not in str(refusal.value)


def test_other_grpc_clients_need_the_header(server):
    with grpc.insecure_channel(server.url.removeprefix("grpc://")) as channel:
        check, request = health_pb2_grpc.HealthStub(channel).Check, health_pb2.HealthCheckRequest()
        with pytest.raises(grpc.RpcError) as refusal:
            check(request)
        assert refusal.value.code() == grpc.StatusCode.UNAUTHENTICATED
        reply = check(request, metadata=[("authorization", f"Bearer {server.token}")])
        assert reply.status == reply.SERVING


def test_a_token_goes_only_to_the_address_that_it_was_made_for(server):
    """Only the decision is tested: nothing here connects."""
    port = port_of(server)
    for host in ("[::1]", "127.0.0.2", "lab-pi"):
        assert not parse_endpoint(f"grpc://{host}:{port}").metadata
    by_name = parse_endpoint(f"grpc://localhost:{port}")
    assert by_name.metadata
    assert by_name.address == f"127.0.0.1:{port}"


def test_the_token_of_a_killed_server_is_not_used(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    with running_server() as killed:
        killed.process.kill()
        killed.process.wait()
    assert token_file(tmp_path, killed).exists()
    assert eventually(lambda: not parse_endpoint(killed.url).metadata)


@pytest.mark.slow
def test_the_printed_url_is_enough_and_its_token_is_never_repeated(
    server, stranger, digits, tmp_path
):
    url = server.tunnel_url
    mistyped = url.replace("grpc", "grcp")
    for status, *arguments in [
        (0, "run", "-t", url, "--dump", "run.npz", "--html", "run.html"),
        (0, "bench", "-t", url, "--repeat", 1, "--save", "base.json"),
        (0, "compare", "-t", url, "--against", url, "--json"),
        (0, "validate", "-t", url, "--against", url, "--samples", 1),
        (2, "info", "-t", mistyped),
    ]:
        result = run_command(*arguments, digits, cwd=tmp_path)
        assert result.returncode == status, result.stderr
        assert server.token not in result.stdout + result.stderr
    with zipfile.ZipFile(tmp_path / "run.npz") as dump:
        written = [dump.read(name) for name in dump.namelist()]
    written += [(tmp_path / name).read_bytes() for name in ("run.html", "base.json")]
    assert not any(server.token.encode() in each for each in written)
    with nodestep.open(digits, url) as session:
        assert nodestep.compare(session, url, samples=1).against == server.url


def test_the_log_has_a_line_for_each_session_and_no_token(state_home, tmp_path):
    log = tmp_path / "server.log"
    command = [sys.executable, "-m", "nodestep_server", "serve", "--listen", "127.0.0.1:0"]
    with log.open("a") as file, subprocess.Popen(command, stdout=file, stderr=file) as process:
        try:
            announced = eventually(
                lambda: re.match(r"(.*)\nThe token is in (.*) on", log.read_text())
            )
            url, path = announced.groups()
            token = (state_home / path).read_text().strip()
            nodestep.open(chain(1), url).close()
            with pytest.raises(nodestep.AccessError):
                nodestep.open(chain(1), f"{url}?token={token}x")
            with pytest.raises(nodestep.ModelError):
                nodestep.open(b"no model", url)
        finally:
            process.terminate()
    opened, closed, no_token, no_model = log.read_text().splitlines()[2:]
    assert re.search(rf"session 1 opened: model for .*{os.getpid()}", opened)
    assert "session 1 closed" in closed
    assert re.search("session refused to .*127.0.0.1.*token is missing or wrong", no_token)
    assert re.search("session refused to .*not a model", no_model)
    assert token not in log.read_text()


def test_a_server_without_a_home_stays_closed(tmp_path):
    (tmp_path / "file").touch()
    with running_server(env={**os.environ, "XDG_STATE_HOME": str(tmp_path / "file")}) as homeless:
        with pytest.raises(nodestep.AccessError, match="could not store its token"):
            nodestep.open(chain(1), homeless.url)
        nodestep.open(chain(1), homeless.tunnel_url).close()
