"""The live page's own files. They hold no data, so they need no token."""

from importlib import resources

from aiohttp import web

_CONTENT_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
_POLICY = (
    "default-src 'none'",
    *(f"{kind}-src 'self'" for kind in ("script", "style", "img", "connect")),
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    "require-trusted-types-for 'script'",  # no string can become markup, even by mistake
    "trusted-types 'none'",
)
_HEADERS = {
    "Content-Security-Policy": "; ".join(_POLICY),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}


def _route(path: str, body: bytes, content_type: str) -> web.RouteDef:
    async def answer(request: web.Request) -> web.Response:
        return web.Response(body=body, headers=_HEADERS, content_type=content_type, charset="utf-8")

    return web.get(path, answer)


def routes() -> list[web.RouteDef]:
    """One for each file, so no path from a request ever reaches the disk."""
    return [
        _route("/" if file.name == "index.html" else f"/static/{file.name}", file.read_bytes(), content_type)
        for file in (resources.files("sandbox_exporter.web") / "static").iterdir()
        if (content_type := _CONTENT_TYPES.get(file.name.rpartition(".")[2]))
    ]
