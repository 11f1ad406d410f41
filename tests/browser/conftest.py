import pytest
from canvas_page import open_canvas
from servers import shared_server


@pytest.fixture(scope="module")
def canvas(tmp_path_factory):
    with open_canvas(shared_server(), tmp_path_factory.mktemp("clips")) as page:
        yield page
