"""docs/config.md and docs/api.md are generated, and the first covers every setting."""

import runpy

from mmw_jax import parts
from mmw_jax.config.tree import PLACES


def test_the_page_is_current(pytestconfig):
    script = runpy.run_path(str(pytestconfig.rootpath / "scripts/config_reference.py"))
    page = script["TARGET"].read_text(encoding="utf-8")
    assert page == script["render"](), "Run: python scripts/config_reference.py"
    for kind in filter(parts.has_types, PLACES.values()):
        for name, cls in parts.built_in(kind).items():
            assert f"### `{name}`" in page
            assert [key for key in parts.settings(cls) if f"| `{key}` |" not in page] == []


def test_the_api_page_is_current(pytestconfig, monkeypatch):
    monkeypatch.syspath_prepend(pytestconfig.rootpath / "scripts")
    script = runpy.run_module("api_reference")
    page = script["TARGET"].read_text(encoding="utf-8")
    assert page == script["render"](), "Run: python scripts/api_reference.py"
