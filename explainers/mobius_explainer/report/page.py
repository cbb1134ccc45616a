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
    style, script = with_common(style, script)
    digest = b64encode(sha256(script.encode()).digest()).decode()
    policy = f"style-src 'unsafe-inline'; script-src 'sha256-{digest}'"
    return _frame(title, body, policy, f"<style>{style}</style>", f"<script>{script}</script>")


def linked_page(title: str, body: str, stem: str) -> str:
    """As `page`, with its style and script in the files `stem`.css and `stem`.js beside it."""
    policy = "style-src 'unsafe-inline' 'self' file:; script-src 'self' file:"
    style, script = f'<link rel="stylesheet" href="{stem}.css">', f'<script src="{stem}.js"></script>'
    return _frame(title, body, policy, style, script)


def with_common(style: str, script: str) -> tuple[str, str]:
    """A page's own style and script, each after that of all pages."""
    return asset("page.css") + style, asset("page.js") + script


def _frame(title: str, body: str, policy: str, style: str, script: str) -> str:
    frame = Template(asset("page.html"))
    return frame.substitute(title=escape(title), body=body, policy=policy, style=style, script=script)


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
