import os
import sys
import textwrap

import pytest


@pytest.fixture
def write(tmp_path, monkeypatch, pytestconfig):
    """Writes a user's file, and afterwards forgets the modules and variables that it brought."""
    # Pytest puts the checkout on the path, and with it an `actors` that users do not have.
    checkout = str(pytestconfig.rootpath)
    monkeypatch.setattr(sys, "path", [each for each in sys.path if each != checkout])
    monkeypatch.setattr(os, "environ", dict(os.environ))
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(tmp_path / "elsewhere")

    def write(name, text):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else textwrap.dedent(text).encode())
        return path

    yield write
    for name, module in list(sys.modules.items()):
        if str(tmp_path) in str(vars(module).get("__file__") or vars(module).get("__path__")):
            del sys.modules[name]
