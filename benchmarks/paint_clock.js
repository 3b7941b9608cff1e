// Runs before the panel's own script. `painted` gives times in ms since the page was asked for.
window.painted = (async () => {
  const CALM_FRAMES = 12;
  const frame = () => new Promise(requestAnimationFrame);
  const has = (selector) => document.querySelector(selector) !== null;

  let drawnAt = Infinity;
  new MutationObserver((_, observer) => {
    if (!has("nav[aria-label=Views]")) return;
    drawnAt = performance.now();
    observer.disconnect();
  }).observe(document, { childList: true, subtree: true });

  let end = 0;
  for (let calm = 0; calm < CALM_FRAMES; ) {
    await frame();
    calm = drawnAt === Infinity || has(".activity, .loading, progress") ? 0 : calm + 1;
    // A frame's callback runs before it is painted, so the next one's marks its end.
    if (calm === 2) end = performance.now();
  }

  const requests = performance
    .getEntriesByType("resource")
    .filter((entry) => entry.initiatorType === "fetch")
    .map((entry) => ({
      url: entry.name,
      status: entry.responseStatus,
      start: entry.startTime,
      end: entry.responseEnd,
    }));
  const isStatus = ({ url }) => new URL(url).pathname.endsWith("/status");
  const statuses = requests.filter((request) => isStatus(request) && request.end <= drawnAt);
  return {
    opened: statuses.at(-1).end,
    end,
    requests: requests.filter((request) => !isStatus(request)),
    view: document.querySelector("nav[aria-label=Views] [aria-current=page]").textContent,
  };
})();
