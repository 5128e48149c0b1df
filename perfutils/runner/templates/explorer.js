// The dashboard's list of series, and the view of one. The address after # holds the whole state.
{
  const root = document.getElementById("explorer"), { folder, perFile, stamp, columns } = dataIn(root);
  const all = columns.series.map((_, id) => Object.fromEntries([["id", id], ...Object.keys(columns).map((name) => [name, columns[name][id]])]));
  const named = new Map(all.map((one) => [one.series, one])), facets = ["benchmark", "backend", "device", "metric"];
  const COLORS = ["#2b87c8", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00"], PAGE = 30;
  const state = () => new URLSearchParams(location.hash.includes("=") ? location.hash.slice(1) : "");
  const address = (changes) => {
    const next = state();
    for (const name in changes) {
      next.delete(name);
      for (const value of [changes[name]].flat()) if (value !== null && value !== "") next.append(name, value);
    }
    return "#" + (String(next) || "q=");
  };
  const opening = (one) => address({ series: one.series, with: [], from: null, to: null });

  // Data comes as scripts, which unlike fetch work from a folder too.
  const files = {}, waiting = {};
  window.perfutilsData = (name, data) => waiting[name](data);
  const load = (name) => (files[name] ??= new Promise((resolve, reject) => {
    waiting[name] = resolve;
    document.head.append(make("script", { src: `${encodeURIComponent(folder)}/${name}.js?${stamp}`, onerror: reject }));
  }));

  const view = make("div", { className: "view" }), list = make("div", { className: "series" }), status = make("p", { className: "caption count", role: "status" });
  const narrow = (name, value) => (history.replaceState(null, "", address({ [name]: value })), (limit = PAGE), showList());
  const controls = { q: make("input", { type: "search", placeholder: "Find a series", ariaLabel: "Find a series" }) };
  for (const name of facets) {
    const values = [...new Set(columns[name])].filter(Boolean).sort();
    const options = [new Option("Any " + name, ""), ...values.map((value) => new Option(value, value))];
    controls[name] = make("select", { ariaLabel: name, hidden: values.length < 2 }, ...options);
  }
  for (const name in controls) controls[name].oninput = () => narrow(name, controls[name].value);
  root.append(view, make("div", { className: "controls" }, ...Object.values(controls)), list, status);
  let limit = PAGE;

  const showList = () => {
    const now = state(), words = (now.get("q") ?? "").toLowerCase().split(/\s+/);
    for (const name in controls) controls[name].value = now.get(name) ?? "";
    const found = all.filter((one) => facets.every((name) => !now.get(name) || one[name] == now.get(name))
      && words.every((word) => `${one.series} ${one.metric} ${one.state}`.toLowerCase().includes(word)));
    list.replaceChildren(...found.slice(0, limit).map((one) => {
      const points = [...one.spark].map((letter, at) => [(120 * at) / Math.max(one.spark.length - 1, 1), 27 - (letter.charCodeAt(0) - 97)]).join(" ");
      return make("a", { href: opening(one) },
        make("span", {}, one.series + " ", one.state ? make("span", { className: "tag " + one.tone }, one.state) : ""),
        draw("svg", { viewBox: "0 0 120 29", "aria-hidden": true }, draw("polyline", { points })),
        make("span", { className: "n" }, one.latest), make("span", { className: "n caption" }, one.change));
    }));
    const more = make("button", { onclick: () => ((limit += 200), showList()) }, "Show more");
    const text = found.length ? `${whole(Math.min(limit, found.length))} of ${whole(found.length)} series. ` : "No series matches.";
    status.replaceChildren(text, found.length > limit ? more : "");
  };

  const plot = (drawn, commits, from, to) => {
    const width = view.clientWidth - 32, height = 300, [left, right, top, bottom] = [62, width - 8, 12, height - 42];
    const runs = drawn.flatMap((one) => one.at.map((at, run) => ({ one, at, run, value: one.values[run] }))).filter(({ at }) => from <= at && at <= to);
    const levelAt = (one, run) => one.levels.findLast(([start]) => start <= run)?.[1];
    // A few wild runs must not flatten the rest, so they are drawn at the edge.
    const values = runs.map(({ value }) => value).filter((value) => value !== null).sort((a, b) => a - b), cut = Math.floor(values.length / 100);
    const kept = [values[cut] ?? 0, values.at(-1 - cut) ?? 1, ...new Set(runs.map(({ one, run }) => levelAt(one, run) ?? values[0] ?? 0))];
    const [least, most] = [Math.min(...kept), Math.max(...kept)], pad = Math.max((most - least) * 0.12, Math.abs(most) * 0.03) || 1;
    const [low, high] = [least < 0 ? least - pad : Math.max(least - pad, 0), most + pad];
    const x = (at) => left + ((at - from + 0.5) / (to - from + 1)) * (right - left);
    const y = (value) => value === null ? bottom - 5 : bottom - ((Math.min(Math.max(value, low), high) - low) / (high - low)) * (bottom - top);
    const { scale, unit } = drawn[0], amount = (value) => `${digits(value * scale)} ${unit}`;
    const svg = draw("svg", { width, height, tabindex: 0, role: "img", "aria-label": "Runs and levels. The arrow keys go from run to run." });

    const rough = ((high - low) * scale) / 4, power = 10 ** Math.floor(Math.log10(rough)), step = [1, 2, 5, 10].find((n) => n * power >= rough) * power;
    for (let tick = Math.ceil((low * scale) / step) * step; tick <= high * scale; tick += step)
      svg.append(draw("path", { class: "grid", d: `M${left} ${y(tick / scale)}H${right}` }), draw("text", { x: left - 6, y: y(tick / scale) + 4, "text-anchor": "end" }, `${digits(tick)} ${unit.length < 4 ? unit : ""}`));
    for (let at = from; at <= to; at += Math.ceil((to - from + 1) / Math.floor(width / 110)))
      [commits.commit[at], commits.time[at]?.slice(0, 10)].filter(Boolean).forEach((text, line) => x(at) < right - 30
        && svg.append(draw("text", { x: x(at), y: bottom + 17 + 14 * line, "text-anchor": "middle" }, text)));
    for (const change of drawn[0].changes.filter(({ at }) => from < at && at <= to))
      svg.append(draw("path", { class: "change " + change.tone, d: `M${x(change.at - 0.5)} ${top}V${bottom}` }));
    drawn.forEach((one, place) => {
      const own = runs.filter((run) => run.one == one), color = COLORS[place % COLORS.length];
      const dots = (rows) => rows.map(({ at, value }) => `M${x(at)} ${y(value)}h0`).join("");
      const measured = own.filter(({ value }) => value !== null);
      const line = measured.map(({ at, run }) => [x(at), y(levelAt(one, run))]).join(" ");
      svg.append(draw("path", { class: "dots", stroke: color, "stroke-width": own.length > 300 ? 3.5 : 6, d: dots(measured) }),
        draw("path", { class: "dots failed", d: dots(own.filter(({ value }) => value === null)) }),
        draw("polyline", { class: "level", points: line, stroke: drawn.length > 1 ? color : "currentColor" }));
    });

    const ring = svg.appendChild(draw("circle", { class: "ring", r: 6, cx: -20 })), band = svg.appendChild(draw("rect", { class: "band", y: top, height: bottom - top, width: 0 }));
    let current = -1, start = null;
    const point = (index) => {
      if (!runs[(current = index)]) return hideTip();
      const { one, at, run, value } = runs[index], area = svg.getBoundingClientRect();
      ring.setAttribute("cx", x(at));
      ring.setAttribute("cy", y(value));
      showTip([["", commits.commit[at] || commits.time[at] || `run ${run + 1}`, commits.url[at]], ["subject", commits.subject[at]],
        ["series", drawn.length > 1 && one.series], ["value", value === null ? "failed" : amount(value)], ["error", one.errors[run]],
        ["level", value !== null && amount(levelAt(one, run))], ["time", commits.commit[at] && commits.time[at]]], area.left + x(at), area.top + y(value));
    };
    const across = (event) => event.clientX - svg.getBoundingClientRect().left;
    const nearest = (event) => {
      const [px, py] = [across(event), event.clientY - svg.getBoundingClientRect().top];
      const distance = ({ at, value }) => Math.hypot(x(at) - px, y(value) - py);
      return runs.reduce((best, run, index) => (distance(run) < (runs[best] ? distance(runs[best]) : 30) ? index : best), -1);
    };
    svg.onpointerdown = (event) => {
      if (event.pointerType == "mouse") (start = across(event)), svg.setPointerCapture(event.pointerId);
      point(nearest(event));
    };
    svg.onpointermove = (event) => {
      if (start === null) return point(nearest(event));
      band.setAttribute("x", Math.min(start, across(event)));
      band.setAttribute("width", Math.abs(across(event) - start));
    };
    svg.onpointerup = (event) => {
      const revision = (px) => Math.min(Math.max(Math.round(from - 0.5 + ((px - left) / (right - left)) * (to - from + 1)), from), to);
      const ends = [start ?? across(event), across(event)].sort((a, b) => a - b);
      if (ends[1] - ends[0] > 6) location.hash = address({ from: revision(ends[0]), to: revision(ends[1]) });
      start = null;
      band.setAttribute("width", 0);
    };
    svg.onpointerleave = leaveTip;
    svg.onkeydown = (event) => {
      const index = { ArrowRight: current + 1, ArrowLeft: current - 1, Home: 0, End: runs.length - 1 }[event.key];
      if (index !== undefined) event.preventDefault(), point(Math.min(Math.max(index, 0), runs.length - 1));
    };
    return svg;
  };

  let opened;
  const showView = async () => {
    const now = state(), one = named.get(now.get("series")), hash = location.hash;
    hideTip();
    if (!one) return view.replaceChildren(now.get("series") ? `This dashboard has no series named ${now.get("series")}.` : "");
    const peers = all.filter((other) => other != one && ["benchmark", "metric", "unit"].every((name) => other[name] == one[name]));
    const shown = [one, ...peers.filter((other) => now.getAll("with").includes(other.series))];
    let commits, drawn;
    try {
      const data = async (each) => ({ ...each, ...(await load(Math.floor(each.id / perFile)))[each.id % perFile] });
      [commits, ...drawn] = await Promise.all([load("commits"), ...shown.map(data)]);
    } catch {
      return view.replaceChildren(`The folder ${folder} must lie beside this page.`);
    }
    if (hash != location.hash) return;
    const [first, last] = [Math.min(...drawn.map(({ at }) => at[0])), Math.max(...drawn.map(({ at }) => at.at(-1)))];
    const bound = (name, usual) => Math.min(Math.max(parseInt(now.get(name)) >= 0 ? parseInt(now.get(name)) : usual, first), last);
    const from = bound("from", first), to = Math.max(bound("to", last), from);
    const link = (text, changes, className = "") => make("a", { href: address(changes), className }, text);
    const toggles = peers.slice(0, 30).map((other) => {
      const on = shown.includes(other), names = shown.slice(1).map(({ series }) => series);
      const toggle = link((on ? "● " : "+ ") + other.series, { with: on ? names.filter((name) => name != other.series) : [...names, other.series] }, "chip");
      if (on) toggle.style.color = COLORS[shown.indexOf(other) % COLORS.length];
      return toggle;
    });
    const changes = drawn[0].changes.map((change) => make("li", {},
      make("span", { className: "tag " + change.tone }, change.verdict), " ",
      link(change.size, { from: Math.max(change.at - 20, first), to: Math.min(change.at + 20, last) }), " at ",
      change.url ? make("a", { href: change.url, rel: "noreferrer" }, change.commit) : change.commit, ". ", change.note));
    view.replaceChildren(make("h3", {}, one.series, link("Close", { series: null, with: [], from: null, to: null }, "chip")));
    view.append(plot(drawn, commits, from, to),
      make("p", { className: "caption" }, link("Zoom in", { from: Math.ceil((from + to) / 2), to }, "chip"), link("Whole history", { from: null, to: null }, "chip"),
        `or drag across the chart. Dots are runs of ${one.metric}, and the line is their level. The page's address holds this view.`),
      make("p", { className: "caption" }, ...toggles), make("ul", { className: "notes" }, ...changes));
    if (opened != one) view.scrollIntoView({ block: "nearest" });
    opened = one;
  };

  // A table's series are links to their views.
  document.querySelector("main").addEventListener("click", ({ target }) => {
    if (target.matches("td:first-child") && named.has(target.textContent)) (opened = null), (location.hash = opening(named.get(target.textContent)));
  });
  document.body.classList.add("linked");
  const show = () => (showList(), showView());
  addEventListener("hashchange", show);
  let width = innerWidth;
  addEventListener("resize", () => width != innerWidth && ((width = innerWidth), showView()));
  show();
}
