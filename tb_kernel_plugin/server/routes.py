"""Every route of the plugin, by its path below ``/data/plugin/kernels``."""

from collections.abc import Callable
from functools import partial

from werkzeug import Request, Response
from werkzeug.exceptions import NotFound

from tb_kernel_plugin.server import assets, perfetto, report_route, status, tables
from tb_kernel_plugin.server.runs import IndexedRuns
from tb_kernel_plugin.server.scanner import Scanner
from tb_kernel_plugin.server.settings import Settings
from tb_kernel_plugin.server.web import Application, route

Handler = Callable[[Request], Response]


def handlers(runs: IndexedRuns, beside_profiler: bool) -> dict[str, Handler]:
    """A path that ends in ``/*`` takes everything below it."""
    return {
        **{f"/{name}": partial(assets.asset, name) for name in assets.CONTENT_TYPES},
        "/status": partial(status.status, runs, beside_profiler),
        "/retry": partial(status.retry, runs),
        "/table": partial(tables.page, runs),
        "/table.py": partial(tables.python, runs),
        "/table.csv": partial(tables.csv, runs),
        "/report.html": partial(report_route.report, runs),
        **perfetto.handlers(runs),
    }


def router(scanner: Scanner, settings: Settings, beside_profiler: bool) -> Application:
    by_path = handlers(IndexedRuns(scanner, settings), beside_profiler)

    def dispatch(request: Request) -> Response:
        path = request.path.removeprefix(assets.PREFIX)
        handler = by_path.get(path) or by_path.get("/".join([*path.split("/")[:2], "*"]))
        if handler is None:
            raise NotFound("The Kernels plugin has no such route.")
        return handler(request)

    return route(dispatch)
