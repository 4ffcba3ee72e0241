"""Makes docs/images/cosine-bell.png and diffusion.png. The one of the vortex is from `make demo`.

python validation/readme_pictures.py
"""

import tempfile
from pathlib import Path

from PIL import Image

import ttsphere

IMAGES = Path(__file__).parents[1] / "docs" / "images"
WIDTH = 1000
# Each case's run, and where its globes face.
PICTURES = {
    "cosine-bell": ({"n": 64, "days": 2}, (-45, 30)),
    "diffusion": ({"n": 96}, (25, 55)),
}

if __name__ == "__main__":
    ttsphere.setup()
    for case, (options, centre) in PICTURES.items():
        with tempfile.TemporaryDirectory() as out:
            ttsphere.compare(case=case, out=out, progress=False, **options)
            with Image.open(ttsphere.plot(out, view="globe", centre=centre)[0]) as full:
                small = full.convert("RGB").resize((WIDTH, full.height * WIDTH // full.width))
        # This method keeps rare colours too, such as the ends of a colour bar.
        small.quantize(256, Image.Quantize.MAXCOVERAGE).save(IMAGES / f"{case}.png", optimize=True)
