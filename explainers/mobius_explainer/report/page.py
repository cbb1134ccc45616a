"""The frame and the look that all pages share."""

from base64 import b64encode
from functools import cache
from hashlib import sha256
from html import escape
from importlib.resources import files
from string import Template


@cache
def asset(name: str) -> str:
    return files("mobius_explainer.report").joinpath(name).read_text("utf-8")


def page(title: str, body: str, style: str = "", script: str = "") -> str:
    """A whole page around `body`, which is HTML. Its policy lets no other script run, and nothing load."""
    script = asset("page.js") + script
    return Template(asset("page.html")).substitute(
        title=escape(title),
        body=body,
        style=asset("page.css") + style,
        script=script,
        script_hash="sha256-" + b64encode(sha256(script.encode()).digest()).decode(),
    )


def notebook_frame(html: str, title: str, as_text: str) -> str:
    """A page in a frame of its own, so that it shares no style or script with a notebook's other outputs.

    Viewers that strip frames, as for an untrusted notebook, still have the text.
    """
    return (
        f'<iframe title="{escape(title)}" srcdoc="{escape(html)}" '
        'style="width: 100%; height: 36rem; border: 0"></iframe>'
        f'<details class="tex2jax_ignore mathjax_ignore"><summary>As text</summary>'
        f"<pre>{escape(as_text)}</pre></details>"
    )
