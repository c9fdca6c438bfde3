// Polls the status, keeps what it has seen for the charts, and sends overrides.

const keptFor = 5 * 60 * 1000;
const shortestSpan = 30 * 1000;

const live = {
  status: undefined,
  guards: new Map(), // of points, by keyOf
  process: [],
  chosen: new URLSearchParams(location.hash.slice(1)).get("guard"), // a keyOf
  pointer: undefined,
  paused: false,
  timer: 0,
  polls: 0,
};

// ask uses the page's own address, whatever path it is mounted at.
async function ask(query, options) {
  const url = new URL(location.origin + location.pathname + location.search);
  for (const [name, value] of Object.entries(query)) url.searchParams.set(name, value);
  const response = await fetch(url, { ...options, signal: AbortSignal.timeout(10000) });
  if (!response.ok) throw new Error(`${response.status} ${(await response.text()).slice(0, 300)}`);
  return response;
}

// ratesOf finds none without an earlier point to compare with, or across a restart.
function ratesOf(g, t, last) {
  const was = last?.counts;
  if (!was || t <= last.t || t - last.t > longestStep || g.admitted < was.admitted || sum(g.refused) < sum(was.refused)) return {};
  const rate = (now, before = 0) => (1000 * (now - before)) / (t - last.t);
  const rates = (field) => Object.entries(g[field]).map(([reason, n]) => [reason, rate(n, was[field][reason])]);
  const admitted = rate(g.admitted, was.admitted), refused = rate(sum(g.refused), sum(was.refused));
  return {
    admitted, refused, offered: admitted + refused,
    wouldRefuse: g.dryRun ? rate(sum(g.wouldRefuse), sum(was.wouldRefuse)) : undefined,
    reason: [...rates("refused"), ...rates("wouldRefuse")].sort((a, b) => b[1] - a[1])[0]?.[0],
  };
}

function remember(s) {
  const t = Date.parse(s.time);
  for (const g of s.guards) {
    const points = live.guards.get(keyOf(g)) ?? [];
    g.now = {
      t, ...ratesOf(g, t, points.at(-1)),
      counts: { admitted: g.admitted, refused: g.refused, wouldRefuse: g.wouldRefuse },
      threshold: g.threshold, p50: g.p50, p99: g.p99, objective: g.latencyObjective,
      inFlight: g.inFlight, queued: g.queued, limit: g.concurrencyLimit,
    };
    live.guards.set(keyOf(g), [...points, g.now]);
  }
  const reading = (signal) => (signal.healthy ? signal.value : undefined);
  const ceilings = s.guards.map((g) => g.cpuCeiling).filter(Boolean);
  live.process.push({
    t, cpu: reading(s.signals.cpu), memory: reading(s.signals.memory) || undefined,
    ceiling: ceilings.length ? Math.min(...ceilings) : undefined,
    backlog: reading(s.signals.backlog), tolerance: s.signals.backlog.target,
  });
  const recent = (points) => points.filter((p) => p.t > t - keptFor && p.t <= t);
  live.process = recent(live.process);
  for (const [key, points] of live.guards) live.guards.set(key, recent(points));
  for (const [key, points] of live.guards) if (!points.length) live.guards.delete(key);
  live.status = s;
  if (!chosenGuard() && s.guards.length) live.chosen = keyOf(s.guards[0]);
}

const chosenGuard = () => live.status.guards.find((g) => keyOf(g) === live.chosen);

function draw() {
  const s = live.status;
  if (!s) return;
  const guard = chosenGuard();
  drawFacts(s);
  drawFindings(s, s.guards.length < s.totals.guards);
  fill($("listed"), listedOf(s.guards, s.totals.guards));
  // Rows move only when a guard's health does, so that they can be clicked.
  const calm = (g) => ["good", "quiet"].includes(stateOf(g)[0]);
  const rows = [...s.guards].sort((a, b) => calm(a) - calm(b) || keyOf(a).localeCompare(keyOf(b)));
  fill($("guards"), ...rows.map((g) => guardRow(g, g === guard)));
  drawDetail(guard);
  drawQuotas(s);
  drawFeatures(s);
  drawEvents(s, guard);
  drawControls(s, guard);
  drawCharts();
}

function drawCharts() {
  if (!live.status) return;
  const end = live.process.at(-1).t;
  const view = { start: Math.min(live.process[0].t, end - shortestSpan), end, pointer: live.pointer };
  for (const id of ["load", "latency", "slots"]) drawChart(id, live.guards.get(live.chosen) ?? [], view);
  for (const id of ["usage", "backlog"]) drawChart(id, live.process, view);
}

async function poll() {
  clearTimeout(live.timer);
  const turn = ++live.polls, began = performance.now();
  try {
    const response = await ask({ format: "json", match: $("match").value, guard: live.chosen?.replace(/^\w+:/, "") ?? "" });
    const status = await response.json();
    if (turn !== live.polls) return;
    remember(status);
    $("offline").hidden = true;
    draw();
  } catch (error) {
    if (turn !== live.polls) return;
    $("offline").hidden = false;
    fill($("offline"), `No answer from the process (${error.message}). What follows is out of date; still trying.`);
    document.title = "No answer · Spillway · " + location.host;
  }
  // A process that is slow to answer is asked less often, once there are rates to show.
  const rest = turn === 1 ? 0 : Math.min(10 * (performance.now() - began), 5000);
  if (!live.paused) live.timer = setTimeout(poll, Math.max(rest, 1000));
}

async function override(what, body) {
  const duration = $("for").selectedOptions[0];
  const value = body.level ?? body.breaker;
  const question = value === "auto" ? `End the override of ${what}` : `Force ${what} to ${value} for ${duration.text}`;
  if (!confirm(`${question}, in this process only?`)) return;
  const headers = { "Content-Type": "application/json" };
  if ($("token").value) headers.Authorization = "Bearer " + $("token").value.trim();
  try {
    await ask({}, { method: "POST", headers, body: JSON.stringify({ ...body, for: duration.value }) });
    $("answer").className = "good";
    fill($("answer"), question + ": done.");
  } catch (error) {
    $("answer").className = "bad";
    fill($("answer"), `${question}: ${error.message}`);
  }
  poll();
}

$("force-level").addEventListener("click", ({ target }) => {
  if (target.value) override("the degradation level", { level: target.value });
});
$("force-breaker").addEventListener("click", ({ target }) => {
  const { name, direction } = chosenGuard();
  if (target.value) override("the breaker of " + name, { guard: name, direction, breaker: target.value });
});
$("guards").addEventListener("click", ({ target }) => {
  live.chosen = target.closest("tr")?.dataset.key ?? live.chosen;
  history.replaceState(null, "", "#" + new URLSearchParams({ guard: live.chosen }));
  draw();
});
$("match").addEventListener("input", () => {
  live.polls++;
  clearTimeout(live.timer);
  live.timer = setTimeout(poll, 300);
});
$("pause").addEventListener("click", () => {
  live.paused = !live.paused;
  fill($("pause"), live.paused ? "Resume" : "Pause");
  poll();
});
$("only").addEventListener("change", draw);
addEventListener("resize", drawCharts);
addEventListener("pointermove", (event) => {
  const plot = event.target.closest?.("svg"), before = live.pointer;
  const box = plot?.getBoundingClientRect();
  live.pointer = box && (event.clientX - box.left - plot.dataset.left) / (box.width - plot.dataset.left);
  if (live.pointer !== before) drawCharts();
});

fill($("host"), location.host);
poll();
