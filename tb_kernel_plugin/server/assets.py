"""The route for the built panel."""

from pathlib import Path

from tensorboard.backend import http_util
from werkzeug import Request, Response
from werkzeug.exceptions import NotFound

PREFIX = "/data/plugin/kernels"
"""Of every route."""
CONTENT_TYPES = {
    "index.js": "text/javascript",
    "panel.css": "text/css",
    "THIRD_PARTY_LICENSES.txt": "text/plain",
}
_STATIC = Path(__file__).parent / "static"


def is_built(name: str) -> bool:
    return name in CONTENT_TYPES and (_STATIC / name).is_file()


def asset(name: str, request: Request) -> Response:
    try:
        content = (_STATIC / name).read_bytes()
    except FileNotFoundError as error:
        raise NotFound(f"{name} is missing: run `npm ci && npm run build` in frontend/.") from error
    return http_util.Respond(request, content, CONTENT_TYPES[name])
