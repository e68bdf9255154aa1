"""`python -m tests.report_picture OUT.png`: the report on the demo's drawn footage, for the docs."""

import io
import sys
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image

from oddwatch.device.cli import main
from oddwatch.device.demo.scenes import ordinary_clips, staged_clip
from oddwatch.device.frames.encode import write_video
from oddwatch.edge.training.camera import train
from oddwatch.export import save
from tests.browser import chromium, opened

if __name__ == "__main__":
    with TemporaryDirectory() as folder, chdir(folder), chromium() as browser:
        model, video, report = map(Path, ("street.npz", "street.mp4", "street.html"))
        save(train(ordinary_clips()).bundle, model)
        street = staged_clip()
        write_video(video, street.pictures(), street.fps)
        zones = "--zone", "pavement=0,0.35,1,0.7", "--zone", "road=0,0.75,1,1"
        assert main(["scan", str(model), str(video), "--report", str(report), *zones]) == 0
        with opened(browser, report, 940) as page:
            picture = Image.open(io.BytesIO(page.screenshot(full_page=True)))
    picture.convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=3).save(
        sys.argv[1], optimize=True
    )
