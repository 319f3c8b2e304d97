import ast
import subprocess
import sys
from pathlib import Path

import expert_sdk

PACKAGE = Path(expert_sdk.__file__).parent


def modules_after(program):
    command = [sys.executable, "-c", f"{program}\nimport sys; print(*sys.modules)"]
    return subprocess.run(
        command, cwd=PACKAGE.parent, capture_output=True, text=True, check=True
    ).stdout.split()


def test_nothing_heavy_loads_until_it_is_needed():
    loaded = modules_after("from expert_sdk import *; from expert_sdk.tracing import Tracing; Tracing('x')")
    heavy = (
        "router_service",
        "langchain",
        "langgraph",
        "opentelemetry.sdk",
        "opentelemetry.exporter",
        "numpy",
    )
    assert [name for name in loaded if name.startswith(heavy)] == []
    assert "grpc" not in modules_after("import expert_sdk.card")


def test_type_checkers_see_the_names_that_load():
    imports = ast.walk(ast.parse((PACKAGE / "__init__.py").read_text()))
    assert {node.asname for node in imports if isinstance(node, ast.alias)} - {None} == set(
        expert_sdk.__all__
    )
