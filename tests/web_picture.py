"""`python -m tests.web_picture OUT.png`: the Cameras page of `oddwatch demo --web`, for the README."""

import io
import sys

from PIL import Image

from tests.browser import chromium
from tests.device.sites import running_demo

_CYCLISTS = 3


def _wait_for_score(page, comparison):
    score = "parseFloat(document.querySelector('[data-show=score]').textContent.slice(4))"
    page.wait_for_function(f"() => {score} {comparison}", timeout=120_000)


if __name__ == "__main__":
    with running_demo() as (_, url, password), chromium() as browser:
        page = browser.new_page(viewport={"width": 940, "height": 600})
        page.goto(url)
        page.fill("#password", password)
        page.press("#password", "Enter")
        page.wait_for_url("**/cameras")
        # Cyclists and cars come by turns, and the chart needs a few of them.
        for _ in range(2 * _CYCLISTS - 1):
            _wait_for_score(page, "< 0.5")
            _wait_for_score(page, "> 5")
        page.wait_for_timeout(1200)
        picture = Image.open(io.BytesIO(page.screenshot(full_page=True)))
    picture.convert("RGB").quantize(128, Image.Quantize.MAXCOVERAGE, kmeans=3).save(
        sys.argv[1], optimize=True
    )
