"""The Kernels tab, as TensorBoard sees it. The engine is imported once the tab is opened."""

import threading
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from tensorboard.context import RequestContext
from tensorboard.plugins import base_plugin
from werkzeug import Request

from tb_kernel_plugin.server.settings import Settings

if TYPE_CHECKING:
    from tb_kernel_plugin.server.scanner import Scanner
    from tb_kernel_plugin.server.web import Application

_PROFILER_PLUGIN = "pytorch_profiler"


class KernelsPlugin(base_plugin.TBPlugin):
    plugin_name = "kernels"

    def __init__(self, context: base_plugin.TBContext) -> None:
        self._context = context
        self._lock = threading.RLock()
        self._scanner: Scanner | None = None
        self._router: Application | None = None

    def frontend_metadata(self) -> base_plugin.FrontendMetadata:
        return base_plugin.FrontendMetadata(es_module_path="/index.js", tab_name="Kernels")

    def get_plugin_apps(self) -> dict[str, "Application"]:
        return {"/*": self._serve}

    def is_active(self) -> bool:
        """The tab steps aside only where it has nothing to show and another tab has."""
        provider = self._context.data_provider
        if not (provider and provider.list_plugins(RequestContext(), experiment_id="")):
            return True
        scan = self._started_scanner().refresh()
        return bool(scan is None or scan.runs or any(p.severity == "error" for p in scan.problems))

    def _started_scanner(self) -> "Scanner":
        from tb_kernel_plugin.server.scanner import Scanner
        from tb_kernel_plugin.server.sources import parse_logdirs

        with self._lock:
            if self._scanner is None:
                flags = self._context.flags
                self._scanner = Scanner(parse_logdirs(self._context.logdir, flags.logdir_spec))
            return self._scanner

    def _serve(self, environ: dict[str, Any], start_response: Any) -> Iterable[bytes]:
        from tb_kernel_plugin.server import assets

        name = environ["PATH_INFO"].removeprefix(f"{assets.PREFIX}/")
        if self._router is None and assets.is_built(name):
            # The browser reads the panel's files while the engine starts, and not after it.
            response = assets.asset(name, Request(environ))
            response.call_on_close(threading.Thread(target=self._started_router).start)
            return response(environ, start_response)
        return self._started_router()(environ, start_response)

    def _started_router(self) -> "Application":
        with self._lock:
            if self._router is None:
                from tb_kernel_plugin.engine import database
                from tb_kernel_plugin.server.routes import router

                settings = Settings.from_flags(self._context.flags)
                beside_profiler = _PROFILER_PLUGIN in (self._context.plugin_name_to_instance or {})
                self._router = router(self._started_scanner(), settings, beside_profiler)
                database.start_in_background()
            return self._router
