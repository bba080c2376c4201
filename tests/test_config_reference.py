"""docs/config.md is generated, and covers every setting."""

import runpy

from mmw_jax.config import catalog


def test_the_page_is_current(pytestconfig):
    script = runpy.run_path(str(pytestconfig.rootpath / "scripts/config_reference.py"))
    page = script["TARGET"].read_text(encoding="utf-8")
    assert page == script["render"](), "Run: python scripts/config_reference.py"
    for kind in catalog.KINDS:
        for name, cls in catalog.built_in(kind).items():
            assert f"### `{name}`" in page
            assert [key for key in catalog.settings(cls) if f"| `{key}` |" not in page] == []
