from scripts.list_operators import PAGE, page


def test_the_page_is_current():
    assert PAGE.read_text("utf-8") == page(), "run `python -m scripts.list_operators`"
