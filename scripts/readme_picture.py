"""Write docs/demo.svg, which is the two pictures of the demo's report: python -m scripts.readme_picture"""

import tempfile
from pathlib import Path

import gkjax

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        pictures = gkjax.demo(out=folder)._pictures
    panels = []
    for place, picture in enumerate(pictures):
        left = 496 * place
        panels.append(picture.moving.replace("<svg ", f'<svg x="{left}" width="480" height="360" ', 1))
        style = 'text-anchor="end" font-family="sans-serif" font-size="20" font-weight="bold" fill="#0f172a"'
        panels.append(f'<text x="{left + 468}" y="28" {style}>{picture.title}</text>')
    text = f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 976 360" width="650">{"".join(panels)}</svg>\n'
    (Path(__file__).parents[1] / "docs/demo.svg").write_text(text)
