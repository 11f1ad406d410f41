"""Every link in the manual leads to a file, and to a heading in it."""

import re

import pytest

from unfreeze.client.installation import PACK_ROOT

PAGES = [*PACK_ROOT.glob("*.md"), *PACK_ROOT.glob("docs/*.md"), *PACK_ROOT.glob("web/docs/*.md")]


def anchors(page):
    headings = re.findall(r"^#+ (.+)", page.read_text(encoding="utf-8"), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", sorted(PAGES), ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    broken = []
    for file, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        if not target.exists() or (heading and heading not in anchors(target)):
            broken.append(f"{file}#{heading}")
    assert broken == []
