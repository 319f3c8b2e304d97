"""Writes expert_sdk/v1 from protos/. With --check, only says whether it is current."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
TARGET = ROOT / "expert_sdk" / "v1"


def generate() -> dict[str, str]:
    protos = sorted(str(path) for path in (ROOT / "protos").rglob("*.proto"))
    plugins = {**os.environ, "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    with tempfile.TemporaryDirectory() as out:
        outputs = [f"--{kind}_out={out}" for kind in ("python", "grpc_python", "mypy", "mypy_grpc")]
        protoc = [sys.executable, "-m", "grpc_tools.protoc", f"-I{ROOT / 'protos'}"]
        subprocess.run([*protoc, *outputs, *protos], check=True, env=plugins, capture_output=True)
        files = {path.name: relocate(path.read_text()) for path in Path(out).rglob("*.py*")}
    with_services = {name: code for name, code in files.items() if "_grpc" not in name or "Stub" in code}
    return with_services | {"__init__.py": '"""Generated from protos/ by `make stubs`."""\n'}


def relocate(code: str) -> str:
    """protoc names Python modules after the proto package, but ours live inside the SDK."""
    code = code.replace("from expertrouter.v1 import", "from expert_sdk.v1 import")
    return code.replace("(DESCRIPTOR, 'expertrouter.v1.", "(DESCRIPTOR, 'expert_sdk.v1.")


if __name__ == "__main__":
    wanted = generate()
    present = {path.name: path.read_text() for path in TARGET.glob("*.py*")}
    if "--check" in sys.argv:
        sys.exit(0 if wanted == present else "expert_sdk/v1 does not match protos/: run `make stubs`.")
    TARGET.mkdir(exist_ok=True)
    for name in present.keys() - wanted.keys():
        (TARGET / name).unlink()
    for name, code in wanted.items():
        (TARGET / name).write_text(code)
