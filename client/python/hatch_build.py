"""Compiles the API into the package.

It becomes a descriptor set. Generated code would tie the package to one release of protobuf.
"""

import subprocess
import sys
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class CompileApi(BuildHookInterface):  # type: ignore[misc]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        root = Path(self.root).resolve()
        if (root / "PKG-INFO").exists():  # A source distribution has the result already.
            return
        protos = root.parents[1] / "proto"
        files = [file.relative_to(protos) for file in sorted(protos.glob("klplan/v1/*.proto"))]
        output = f"--descriptor_set_out={root / 'src/klplan/api.binpb'}"
        command = [sys.executable, "-m", "grpc_tools.protoc", "-I.", "--include_imports", output]
        subprocess.run([*command, *files], cwd=protos, check=True)
