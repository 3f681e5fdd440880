import re

import pytest
from helpers import ROOT

from crowdped.config import find_config, get_cfg
from crowdped.config.provenance import flatten

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("projects/*/README.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_configs_and_keys_exist(page):
    text, keys = page.read_text(), [key for key, _ in flatten(get_cfg())]
    keys += [f"{section}.{name}" for section, name in re.findall(r'cfg\.(\S+) = CfgNode\(\{"(\w+)', text)]
    for target in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / target).exists(), target
    for name in re.findall(r"--config-file (\S+?)`?\s", text):
        assert f"\n# {name}\n" in text or find_config(name).is_file()  # the page may give the file itself
    for key in re.findall(r"\b(?:MODEL|SOLVER|INPUT|DATASETS|TEST)(?:\.[A-Z0-9_]+)+", text):
        assert any(known == key or known.startswith(f"{key}.") for known in keys), key
