import re
import socket
import subprocess
from pathlib import Path

import pytest

from router_service.errors import SetupError
from router_service.settings import Settings, load_settings
from tests.support.processes import COMMAND, ROOT, clean_environment


def config(tmp_path, text, encoding="utf-8"):
    path = tmp_path / "router.toml"
    path.write_bytes(text.encode(encoding))
    return path


def test_flags_win_over_variables_and_variables_over_the_file(tmp_path, monkeypatch):
    file = config(tmp_path, 'listen = "localhost:1"\nbudget = 2\nmax_cost = 3')
    monkeypatch.setenv("EXPERT_ROUTER_LISTEN", "localhost:2")
    monkeypatch.setenv("EXPERT_ROUTER_BUDGET", "4")

    settings = load_settings(file, listen="localhost:3", store=None)

    assert (settings.listen, settings.budget, settings.max_cost) == ("localhost:3", 4, 3)


@pytest.mark.parametrize("value", ["1,2, 3,4,5", "[1, 2, 3, 4, 5]"])
def test_a_variable_holds_a_list_with_commas_or_as_json(monkeypatch, value):
    monkeypatch.setenv("EXPERT_ROUTER_PRICES", value)
    assert load_settings().prices == (1, 2, 3, 4, 5)


def test_a_variable_filled_from_a_file_loses_its_last_newline(monkeypatch):
    for name, value in {
        "STORE": "postgresql://db/router\n",
        "WEBHOOK_URL": "http://localhost:1/hook\n",
        "WEBHOOK_TOKEN": "sesame\r\n",
        "MODEL": "\n",
    }.items():
        monkeypatch.setenv(f"EXPERT_ROUTER_{name}", value)

    assert load_settings() == Settings(
        store="postgresql://db/router", webhook_url="http://localhost:1/hook", webhook_token="sesame"
    )


def test_key_and_token_files_are_found_beside_the_file_that_names_them(tmp_path, monkeypatch):
    text = 'tls_cert = "tls/a.crt"\ntls_key = "~/a.key"\ntls_ca = "/etc/ca.crt"\n'
    file = config(tmp_path, text + '[[credentials]]\nname = "a"\nrole = "caller"\ntoken_file = "a.token"')

    settings = load_settings(file)

    assert settings.credentials[0].token_file == tmp_path / "a.token"
    assert settings.tls_cert == tmp_path / "tls/a.crt"
    assert (settings.tls_key, settings.tls_ca) == (Path.home() / "a.key", Path("/etc/ca.crt"))
    monkeypatch.setenv("EXPERT_ROUTER_TLS_CERT", "b.crt")
    assert load_settings(file).tls_cert == Path("b.crt")


def test_a_file_saved_on_windows_is_read(tmp_path):
    assert load_settings(config(tmp_path, "budget = 3\r\n", "utf-8-sig")).budget == 3


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("budgit = 3", r"Unknown setting budgit in .*Did you mean budget\?"),
        ("budget = 0", "Bad setting budget: .*greater than or equal to 1"),
        ('listen = "http://localhost"', "Bad setting listen: .*HOST:PORT"),
        ("prices = [1, 2]", "Bad setting prices: .*5"),
        ("budget =", "is not TOML in UTF-8: .*"),
        ('[[credentials]]\nname = "a"\nrole = "caller"', "Bad setting credentials.0: give exactly one of"),
        ("require_client_certificate = true", "require_client_certificate needs tls_ca"),
        ('model_url = "http://localhost:1/v1"', "model_url needs model"),
    ],
)
def test_a_mistake_in_the_file_is_named(tmp_path, text, message):
    with pytest.raises(SetupError, match=message):
        load_settings(config(tmp_path, text))


@pytest.mark.parametrize(
    ("role", "key"),
    [
        ("caller", 'experts = ["weather"]'),
        ("operator", 'experts = ["weather"]'),
        ("operator", 'capabilities = ["weather"]'),
        ("operator", "capabilities = []"),
        ("expert", 'max_in_flight = 5\nexperts = ["weather"]'),
    ],
)
def test_a_credential_key_that_would_not_limit_its_role_is_refused(tmp_path, role, key):
    text = f'[[credentials]]\nname = "a"\nrole = "{role}"\ncertificate = "a"\n{key}'
    with pytest.raises(SetupError, match=f"credentials.0: {key.split()[0]} does not limit the {role} role"):
        load_settings(config(tmp_path, text))


def test_an_unknown_variable_is_named(monkeypatch):
    monkeypatch.setenv("EXPERT_ROUTER_LISTN", "localhost:1")
    with pytest.raises(SetupError, match=r"EXPERT_ROUTER_LISTN\. Did you mean EXPERT_ROUTER_LISTEN"):
        load_settings()


def test_the_variables_of_the_sdk_and_of_kubernetes_are_not_mistakes(monkeypatch):
    for name, value in {
        "ADDRESS": "localhost:1",
        "PORT": "tcp://10.0.0.1:50051",
        "SERVICE_HOST": "10.0.0.1",
        "SERVICE_PORT_GRPC": "50051",
        "PORT_50051_TCP_PROTO": "tcp",
    }.items():
        monkeypatch.setenv(f"EXPERT_ROUTER_{name}", value)
    assert load_settings() == Settings()


def test_the_manual_describes_every_setting():
    manual = (ROOT / "docs" / "settings.md").read_text()
    assert set(re.findall(r"^\| `(\w+)` \|", manual, re.MULTILINE)) >= set(Settings.model_fields)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--listen", "127.0.0.1:{taken}"], "Cannot listen on 127.0.0.1:{taken}: Address already in use"),
        (["--listen", "localhost:{taken}"], "Cannot listen on localhost:{taken}: Address already in use"),
        (["--config", "absent.toml"], "Cannot read the settings file absent.toml"),
        (["--listen", "127.0.0.1:0", "--store", "mysql://router:hunter2@localhost/db"], "Bad setting store"),
        (["--listen", "127.0.0.1:0", "--encoder", "./absent"], "./absent"),
    ],
)
def test_serve_reports_a_mistake_in_one_line(tmp_path, arguments, message):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        taken = listener.getsockname()[1]
        command = [*COMMAND, "serve", *(word.format(taken=taken) for word in arguments)]
        ended = subprocess.run(
            command, cwd=tmp_path, env=clean_environment(), capture_output=True, text=True, timeout=90
        )

    [line] = ended.stderr.splitlines()
    assert ended.returncode == 1 and message.format(taken=taken) in line and "hunter2" not in line
