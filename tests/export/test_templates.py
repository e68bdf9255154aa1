from jinja2 import Environment, PackageLoader, StrictUndefined

from oddwatch.export.report.page import data_uri


def test_a_view_needs_no_drawing():
    environment = Environment(loader=PackageLoader("oddwatch.export.report"), undefined=StrictUndefined)
    environment.filters["data_uri"] = data_uri
    page = environment.get_template("charts.html").module.view(b"jpeg", (4, 3), "The yard")
    assert 'alt="The yard"' in page and "<svg" not in page
