"""The help panel is 282 px wide, too narrow for a table of three columns."""

import re

import pytest
from servers import shared_server

from unfreeze.client.installation import PACK_ROOT
from unfreeze.client.queue import Client

PAGES = sorted((PACK_ROOT / "web/docs").glob("*.md"))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_a_help_page_has_no_wide_table(page):
    rule_under_three_headings = r"^[ |:]*-+([ :]*\|[ :]*-+){2}|<table"
    assert not re.search(rule_under_three_headings, page.read_text(encoding="utf-8"), re.MULTILINE)


def test_every_node_has_a_help_page():
    schemas = Client(shared_server().url).node_schemas()
    ours = [name for name, node in schemas.items() if node["category"].startswith("Unfreeze")]
    assert sorted(ours) == [page.stem for page in PAGES]
