"""Every setting of the router. Flags win over EXPERT_ROUTER_* variables, which win over the TOML file."""

import difflib
import os
import re
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    HttpUrl,
    SecretStr,
    ValidationError,
    model_validator,
)

from expert_sdk import json_text
from expert_sdk.address import split_address
from expert_sdk.connection import VARIABLES as SDK_VARIABLES
from router_service.errors import SetupError

PREFIX = "EXPERT_ROUTER_"
CONFIG_VARIABLE = "EXPERT_ROUTER_CONFIG"
# Kubernetes sets these in every pod of a namespace that has a Service named expert-router or expert-router-*.
_SERVICE_LINK = re.compile(r"(.*_)?(SERVICE_(HOST|PORT.*)|PORT_\d+_[A-Z]+.*)")


def _address(text: str) -> str:
    split_address(text, allow_port_zero=True)
    return text


def _listed(value: object) -> object:
    """A variable gives a list as JSON or with commas."""
    if not isinstance(value, str):
        return value
    if value.lstrip().startswith("["):
        return json_text.parse(value, "the list")
    return [item.strip() for item in value.split(",") if item.strip()]


Address = Annotated[str, AfterValidator(_address)]
Names = Annotated[tuple[str, ...], BeforeValidator(_listed)]
Seconds = Annotated[float, Field(gt=0, le=10 * 365 * 86_400)]
Price = Annotated[float, Field(ge=0)]
Count = Annotated[int, Field(ge=1)]
Role = Literal["caller", "expert", "operator"]

_NEEDS = [
    ("require_client_certificate", "tls_ca"),
    ("require_client_certificate", "tls_cert"),
    ("model_url", "model"),
    ("webhook_token", "webhook_url"),
]
_FILES = ("tls_cert", "tls_key", "tls_ca", "token_file")
_STRICT = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, hide_input_in_errors=True)


class Credential(BaseModel):
    """Who may connect, and as what. `experts` and `capabilities` take shell-style patterns."""

    model_config = _STRICT

    name: Annotated[str, Field(pattern=r"^[\w.@-]{1,64}$")]
    role: Role
    token: Annotated[SecretStr, Field(min_length=16)] | None = None
    token_file: Path | None = None
    certificate: str | None = None
    experts: Names = ()
    capabilities: Names | None = None
    max_in_flight: Count | None = None

    @model_validator(mode="after")
    def _is_usable(self) -> Self:
        if [self.token, self.token_file, self.certificate].count(None) != 2:
            raise ValueError("give exactly one of token, token_file and certificate")
        if self.role == "expert" and not self.experts:
            raise ValueError(
                'an expert credential lists the names that it owns, such as experts = ["billing"]'
            )
        if self.role != "expert" and self.experts:
            raise ValueError(
                f"experts does not limit the {self.role} role: it lists the names that an expert owns. "
                "To limit what may be asked, give a caller capabilities."
            )
        if self.role == "operator" and self.capabilities is not None:
            raise ValueError(
                "capabilities does not limit the operator role, which approves and steers every expert. "
                'Remove it, or use role = "caller".'
            )
        if self.role == "expert" and self.max_in_flight:
            raise ValueError(
                "max_in_flight does not limit the expert role. Remove it, and set max_concurrency on the card."
            )
        return self


class Settings(BaseModel):
    """docs/settings.md describes each of these, and a test keeps the two in step."""

    model_config = _STRICT

    listen: Address = "localhost:50051"
    http: Address | None = None
    probe_listen: Address | None = None
    store: SecretStr = SecretStr("sqlite:///expert-router.db")
    encoder: str | None = None
    log_format: Literal["json", "text"] = "json"
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    jaeger_url: HttpUrl | None = None

    heartbeat_seconds: Annotated[float, Field(ge=0.1, le=60)] = 3
    timeout_seconds: Annotated[float, Field(gt=0, le=86_400)] = 120
    drain_seconds: Seconds = 25
    connection_age_seconds: Seconds = 60
    rollout_stage_seconds: Seconds = 60

    prices: Annotated[tuple[Price, ...], BeforeValidator(_listed), Field(min_length=5, max_length=5)] = (
        0.001,
        0.003,
        0.01,
        0.03,
        0.1,
    )
    max_cost: Price | None = None
    budget: Annotated[int, Field(ge=1, le=64)] = 8

    model: str | None = None
    model_url: str | None = None
    model_key: SecretStr | None = None
    model_timeout_seconds: Seconds = 10
    model_max_tokens: Count = 2_048
    model_price: Price = 0.01
    model_response_format: Literal["json_schema", "json_object", "text"] = "json_schema"
    model_token_limit_field: Literal["max_tokens", "max_completion_tokens"] | None = None

    require_approval: Names = ()
    pause_on_failure: bool = False
    pause_on_disagreement: bool = False
    approval_seconds: Seconds = 86_400
    webhook_url: HttpUrl | None = None
    webhook_token: SecretStr | None = None

    conversation_seconds: Seconds = 3_600
    text_retention_seconds: Seconds = 86_400
    run_retention_seconds: Seconds = 7 * 86_400
    max_stored_runs: Count = 1_000_000

    max_in_flight: Annotated[int, Field(ge=2)] = 4_096
    max_instances: Count = 10_000
    max_experts: Count = 5_000

    credentials: Annotated[tuple[Credential, ...], BeforeValidator(_listed)] = ()
    tls_cert: Path | None = None
    tls_key: Path | None = None
    tls_ca: Path | None = None
    require_client_certificate: bool = False
    expert_tls_name: str | None = None
    allow_plaintext: bool = False
    expert_hosts: Names = ()

    @model_validator(mode="after")
    def _has_what_each_needs(self) -> Self:
        for setting, needed in _NEEDS:
            if getattr(self, setting) and not getattr(self, needed):
                raise ValueError(f"{setting} needs {needed} to be set too.")
        return self

    @property
    def lease_seconds(self) -> float:
        """Three missed beats, and half a beat for the third to be late rather than missed."""
        return 3.5 * self.heartbeat_seconds


def load_settings(config: Path | None = None, **flags: str | None) -> Settings:
    config = config or (Path(os.environ[CONFIG_VARIABLE]) if os.environ.get(CONFIG_VARIABLE) else None)
    given = {name: value for name, value in flags.items() if value is not None}
    try:
        return Settings.model_validate((_from_file(config) if config else {}) | _from_variables() | given)
    except ValidationError as error:
        problem = error.errors()[0]
        place = ".".join(str(part) for part in problem["loc"])
        cause = problem["msg"].removeprefix("Value error, ")
        raise SetupError(f"Bad setting {place}: {cause}" if place else cause) from None


def _from_file(path: Path) -> dict[str, Any]:
    try:
        values = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise SetupError(f"Cannot read the settings file {path}: {error.strerror}.") from None
    except ValueError as error:
        raise SetupError(f"The settings file {path} is not TOML in UTF-8: {error}.") from None
    for name in values.keys() - Settings.model_fields.keys():
        raise SetupError(f"Unknown setting {name} in {path}.{_suggestion(name, Settings.model_fields)}")
    credentials = values.get("credentials")
    for table in [values, *(credentials if isinstance(credentials, list) else ())]:
        for name in _FILES:
            if isinstance(table, dict) and isinstance(table.get(name), str):
                table[name] = path.parent / os.path.expanduser(table[name])
    return values


def _from_variables() -> dict[str, Any]:
    known = {PREFIX + name.upper(): name for name in Settings.model_fields}
    for variable in os.environ.keys() - known.keys() - SDK_VARIABLES - {CONFIG_VARIABLE}:
        if variable.startswith(PREFIX) and not _is_service_link(variable):
            raise SetupError(f"Unknown setting {variable}.{_suggestion(variable, known)}")
    # A Secret that was made from a file ends in a newline.
    values = {name: os.environ.get(variable, "").strip() for variable, name in known.items()}
    return {name: value for name, value in values.items() if value}


def _is_service_link(variable: str) -> bool:
    return bool(_SERVICE_LINK.fullmatch(variable)) or os.environ[variable].startswith("tcp://")


def _suggestion(name: str, known: Iterable[str]) -> str:
    by_bare_name = {other.removeprefix(PREFIX): other for other in known}
    close = difflib.get_close_matches(name.removeprefix(PREFIX), by_bare_name, n=1)
    return f" Did you mean {by_bare_name[close[0]]}?" if close else " docs/settings.md lists them."
