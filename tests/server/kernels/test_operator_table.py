import runpy

from support.servers import ROOT


def test_the_table_of_operators_is_current():
    tool = runpy.run_path(str(ROOT / "tools" / "generate_operators.py"))
    page = tool["current_page"]()
    assert "`CONV_2D`" in page
    assert "`Conv`" in page
    assert tool["PAGE"].read_text() == page, "run python tools/generate_operators.py"
