"use strict";
// Turns a status into words and tables. Text only ever enters the document as
// text nodes; the content security policy forbids assigning HTML.

const $ = (id) => document.getElementById(id);

function el(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children);
  return node;
}

// fill leaves unchanged children alone, so that a refresh keeps the reader's
// selection and does not swallow a click.
function fill(parent, ...children) {
  children.forEach((child, i) => {
    const node = typeof child === "string" ? new Text(child) : child;
    const old = parent.childNodes[i];
    if (!old) parent.append(node);
    else if (old.cloneNode().isEqualNode(node.cloneNode())) fill(old, ...node.childNodes);
    else old.replaceWith(node);
  });
  while (parent.childNodes.length > children.length) parent.lastChild.remove();
}

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const number = (n) => (n >= 10 && n < 1e4 ? Math.round(n).toString() : compact.format(n < 10 ? +n.toPrecision(2) : n));
const perSecond = (n) => number(n) + "/s";
const percent = (share) => (share > 0 && share < 0.001 ? "<0.1" : number(100 * share)) + "%";
const seconds = (s) => (s < 1 ? number(1000 * s) + " ms" : s < 120 ? number(s) + " s" : number(s / 60) + " min");
const timeOfDay = (time) => new Date(time).toLocaleTimeString("en-GB");
const shown = (value, format, otherwise = "–") => (Number.isFinite(value) ? format(value) : otherwise);
const pill = (tone, text) => el("span", "pill " + tone, text);
const sum = (counts) => Object.values(counts).reduce((a, b) => a + b, 0);
const keyOf = (guard) => guard.direction + ":" + guard.name;

const reasonWords = {
  canceled: "callers have gone",
  deadline: "deadlines are too near",
  level: "a degradation level is forced",
  breaker: "the breaker is open",
  backlog: "the CPU has too much work waiting",
  quota: "callers are over quota",
  threshold: "the threshold is reached",
  concurrency: "every slot is taken",
};

// stateOf sums a guard up as a tone and a word.
function stateOf(g) {
  const { offered, refused, wouldRefuse, reason } = g.now;
  if (g.breaker && g.breaker.state !== "closed") return [g.dryRun ? "violet" : "bad", g.dryRun ? "would cut off" : "cut off"];
  if (wouldRefuse > 0) return ["violet", "would refuse"];
  if (refused > 0 && reason === "quota") return ["blue", "over quota"];
  if (refused > 0 && reason !== "canceled") return [refused > offered / 10 ? "bad" : "warn", "shedding"];
  if (g.errorRate >= 0.05) return ["warn", "failing"];
  if (g.throttled && !g.dryRun) return ["warn", "throttled"];
  return offered > 0 || g.throughput > 0 || g.inFlight > 0 ? ["good", "serving"] : ["quiet", "idle"];
}

function guardFinding(g) {
  const { offered, refused, wouldRefuse, reason } = g.now;
  const [tone, word] = stateOf(g);
  const detail = { threshold: g.throttled && g.thresholdReason, concurrency: g.concurrencyLimit && "the limit is " + g.concurrencyLimit }[reason];
  const because = `of ${perSecond(offered)}: ${reasonWords[reason]}${detail ? ` (${detail})` : ""}.`;
  if (g.breaker?.forcedFor) return ["warn", g.name, `has its breaker forced ${g.breaker.state} for another ${seconds(g.breaker.forcedFor)}.`];
  if (word.endsWith("cut off")) return [tone, g.name, `${g.dryRun ? "would be" : "is"} cut off: its breaker is ${g.breaker.state}.`];
  if (word === "would refuse") return [tone, g.name, `would refuse ${percent(wouldRefuse / offered)} ${because}`];
  if (word === "shedding" || word === "over quota") return [tone, g.name, `is refusing ${percent(refused / offered)} ${because}`];
  if (word === "failing") return [tone, g.name, `is failing ${percent(g.errorRate)} of its calls.`];
  if (word === "throttled") return [tone, g.name, `is held to ${perSecond(g.threshold)}: ${g.thresholdReason}.`];
  return null;
}

const mostFindings = 6;

function drawFindings(s, filtered) {
  const found = s.guards.map(guardFinding).filter(Boolean);
  if (s.levelForcedFor) found.push(["warn", "The level", `is forced to ${s.level} for another ${seconds(s.levelForcedFor)}.`]);
  if (s.rules.lastError) found.push(["warn", "New rules", "were refused, and the last good ones stay: " + s.rules.lastError]);
  for (const q of s.quotas.filter((q) => q.store?.healthy === false)) {
    found.push(["warn", "Store " + q.store.name, `is down, so quota ${q.name} follows its failure policy. ${q.store.lastError ?? ""}`]);
  }
  for (const name of ["cpu", "memory", "backlog"].filter((name) => !s.signals[name].healthy)) {
    found.push(["warn", `The ${name} signal`, "is unavailable: " + s.signals[name].error]);
  }
  const order = ["bad", "warn", "violet", "blue"];
  found.sort((a, b) => order.indexOf(a[0]) - order.indexOf(b[0]));
  document.title = (found.length ? `(${found.length}) ` : "") + "Spillway · " + location.host;
  if (found.length > mostFindings) found.splice(mostFindings - 1, Infinity, ["warn", `${found.length - mostFindings + 1} more`, "findings: see the tables."]);
  if (!found.length) {
    if (s.guards.some((g) => g.now.offered !== undefined)) found.push(["good", filtered ? "The listed guards are well." : "All is well.", "No load is being shed."]);
    else found.push(["blue", s.guards.length ? "Measuring…" : "No guards to show.", ""]);
  }
  fill($("findings"), ...found.map(([tone, subject, text]) => el("li", tone, el("b", "", subject), " " + text)));
}

function drawFacts(s) {
  const facts = [pill({ none: "good", light: "warn" }[s.level] ?? "bad", "degradation: " + s.level)];
  if (s.dryRun) facts.push(pill("violet", "dry run: nothing is refused"));
  if (s.rules.loadedAt) facts.push(pill("quiet", `rules ${s.rules.version}, loaded ${new Date(s.rules.loadedAt).toLocaleString("en-GB")}`));
  fill($("facts"), ...facts);
  fill($("clock"), "as of " + timeOfDay(s.time));
  fill($("cores"), s.signals.cores ? number(s.signals.cores) + " cores" : "");
}

const listedOf = (list, total) => (list.length < total ? `${list.length} of ${total}, those in trouble first` : "");

function guardRow(g, chosen) {
  const { offered, refused, wouldRefuse } = g.now;
  const row = el("tr", chosen ? "chosen" : "",
    el("td", "", el("button", "", g.name), el("span", "quiet", g.direction === "inbound" ? " in" : " out")),
    el("td", "", pill(...stateOf(g)), g.dryRun ? pill("violet", "dry run") : ""),
    ...[
      shown(offered, perSecond),
      wouldRefuse > 0 ? `(${percent(wouldRefuse / offered)})` : shown(refused / offered, percent),
      percent(g.errorRate),
      shown(g.p99, seconds),
      shown(g.threshold, perSecond, "open"),
      g.inFlight + (g.concurrencyLimit ? " of " + g.concurrencyLimit : ""),
      number(g.queued),
    ].map((text) => el("td", "n", text)),
    el("td", "", g.breaker ? pill({ closed: "good", open: "bad" }[g.breaker.state] ?? "warn", (g.breaker.forcedFor ? "forced " : "") + g.breaker.state) : "–"));
  row.dataset.key = keyOf(g);
  return row;
}

function drawDetail(g) {
  $("detail").hidden = !g;
  if (!g) return;
  const byReason = (counts) => Object.entries(counts).map(([reason, n]) => `${number(n)} by ${reason}`).join(", ");
  fill($("chosen"), g.name);
  fill($("counts"), [
    `since start: ${number(g.admitted)} admitted`,
    "refused " + (byReason(g.refused) || "none"),
    sum(g.wouldRefuse) && "would refuse " + byReason(g.wouldRefuse),
    g.fallbacks && number(g.fallbacks) + " fallbacks",
    g.retries && number(g.retries) + " retries",
    g.breaker?.trips && "breaker trips: " + g.breaker.trips,
  ].filter(Boolean).join(" · "));
  fill($("reasons"), [
    g.thresholdReason && `Threshold ${shown(g.threshold, perSecond, "open")}: ${g.thresholdReason}.`,
    g.concurrencyReason && `Concurrency limit ${g.concurrencyLimit ?? "lifted"}: ${g.concurrencyReason}.`,
  ].filter(Boolean).join("\n"));
}

function drawQuotas(s) {
  $("quota-section").hidden = !s.quotas.length;
  fill($("quotas-listed"), listedOf(s.quotas, s.totals.quotas));
  fill($("quotas"), ...s.quotas.map((q) => el("tr", "",
    el("td", "", q.guard),
    el("td", "", q.name + " ", q.dryRun ? pill("violet", "dry run") : ""),
    el("td", "", q.rate),
    el("td", "n", q.dryRun ? `(${number(q.wouldRefuse)})` : number(q.refused)),
    el("td", "n", q.store ? "–" : number(q.keys) + (q.overflows ? `, full ${number(q.overflows)} times` : "")),
    el("td", "", q.store ? pill(q.store.healthy ? "good" : "bad", `${q.store.name}: ${q.store.healthy ? "nodes " + q.store.nodes : "down"}`) : "local"))));
}

function drawFeatures(s) {
  $("feature-section").hidden = !s.features.length;
  fill($("features"), ...s.features.map((f) =>
    pill(f.share === 1 ? "good" : "warn", `${f.name}: ${{ 0: "off", 1: "on" }[f.share] ?? percent(f.share)}`)));
}

function eventTone(e) {
  if (["calm", "on", "available"].includes(e.cause) || e.text.includes("→ closed")) return "good";
  if (e.kind === "breaker" || e.cause === "error") return "bad";
  return ["reload", "policy", "probe", "forced"].includes(e.cause) ? "blue" : "warn";
}

function drawEvents(s, guard) {
  const events = s.events.filter((e) => !$("only").checked || e.guard === guard?.name);
  const today = new Date(s.time).toDateString();
  const when = (time) => (new Date(time).toDateString() === today ? "" : new Date(time).toLocaleDateString("en-GB") + "\n") + timeOfDay(time);
  const items = events.map((e) => el("li", eventTone(e), el("time", "", when(e.time)), el("span", "", e.text)));
  fill($("events"), ...(items.length ? items : [el("li", "quiet", "Nothing has had to change.")]));
}

function drawControls(s, guard) {
  $("read-only").hidden = s.writable;
  $("controls").hidden = !s.writable;
  $("force-breaker").disabled = !guard?.breaker;
  $("force-level").lastElementChild.disabled = !s.levelForcedFor;
  $("force-breaker").lastElementChild.disabled = !guard?.breaker?.forcedFor;
  fill($("breaker-of"), guard?.breaker ? "Breaker of " + guard.name : "Breaker: choose a guard that has one");
}
