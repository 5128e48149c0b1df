// Tooltips and zoom. A chart's image comes with its marks: their boxes, as shares of the image, and their facts.
for (const chart of document.querySelectorAll(".chart")) {
  const panels = dataIn(chart), image = chart.querySelector("svg, img");
  if (!panels?.length) continue;
  const frame = make("div", { className: "frame", tabIndex: 0 }), cursor = make("i", { className: "cursor", hidden: true });
  const overlay = draw("svg", { class: "overlay" });
  image.replaceWith(frame);
  frame.append(image, overlay, cursor);
  for (const panel of panels) panel.view = [panel.box[0], panel.box[2]];
  const marks = panels.flatMap((panel) => panel.groups.flatMap((group) => group.boxes.map((box, at) => ({
    panel, box, color: group.colors[at] ?? group.colors[0],
    facts: () => group.names.map((name, column) => [name, group.columns[column][at], group.urls[column]?.[at]]),
  }))));
  const zoomed = (panel) => panel.view[1] - panel.view[0] < panel.box[2] - panel.box[0] - 1e-9;
  const place = ({ box, view }, x) => box[0] + ((x - view[0]) / (view[1] - view[0])) * (box[2] - box[0]);
  const unplace = ({ box, view }, x) => view[0] + ((x - box[0]) / (box[2] - box[0])) * (view[1] - view[0]);
  const inView = ({ panel, box }) => box[2] >= panel.view[0] && box[0] <= panel.view[1];
  const boxOf = ({ panel, box }) => {
    const across = (x) => Math.min(Math.max(place(panel, x), panel.box[0]), panel.box[2]);
    return [across(box[0]), box[1], across(box[2]), box[3]];
  };
  let current, dragged;

  const point = (mark) => {
    if ((cursor.hidden = !mark)) return hideTip();
    const [left, top, right, bottom] = boxOf((current = mark)), area = frame.getBoundingClientRect();
    outline([left, top, right, bottom]);
    showTip(mark.facts(), area.left + ((left + right) / 2) * area.width, area.top + bottom * area.height);
  };
  const outline = ([left, top, right, bottom]) => {
    const sizes = { left, top, width: right - left, height: bottom - top };
    for (const name in sizes) cursor.style[name] = 100 * sizes[name] + "%";
    cursor.hidden = false;
  };
  const position = (event, area = frame.getBoundingClientRect()) =>
    [(event.clientX - area.left) / area.width, (event.clientY - area.top) / area.height, area];
  const nearest = (event) => {
    const [x, y, area] = position(event);
    let best, least = event.pointerType == "touch" ? 30 : 16;
    for (const mark of marks.filter(inView)) {
      const [left, top, right, bottom] = boxOf(mark);
      const distance = Math.hypot(Math.max(left - x, 0, x - right) * area.width, Math.max(top - y, 0, y - bottom) * area.height);
      if (distance <= least) [best, least] = [mark, distance];
    }
    return best;
  };

  // A zoomed panel is drawn again from its marks, over the image's.
  const redraw = () => {
    const width = 960, height = (width * frame.offsetHeight) / frame.offsetWidth;
    overlay.setAttribute("viewBox", `0 0 ${width} ${height}`);
    overlay.replaceChildren();
    for (const panel of panels.filter(zoomed)) {
      const [left, top, right, bottom] = panel.box.map((share, at) => share * (at % 2 ? height : width));
      const size = { x: left, y: top, width: right - left, height: bottom - top };
      const inside = draw("svg", { ...size, viewBox: Object.values(size).join(" ") });
      const own = marks.filter((mark) => mark.panel == panel && inView(mark));
      for (const mark of own) {
        const [x, y, x1, y1] = boxOf(mark).map((share, at) => share * (at % 2 ? height : width));
        const room = Math.floor((x1 - x - 6) / 6.2), name = mark.facts()[0][1];
        if (y == y1) inside.append(draw("circle", { cx: x, cy: y, r: 3, fill: mark.color, opacity: 0.7 }));
        else inside.append(draw("rect", { x, y, width: Math.max(x1 - x - 0.5, 0.4), height: y1 - y, fill: mark.color }));
        if (room > 3) inside.append(draw("text", { x: x + 3, y: (y + y1) / 2 + 4 }, name.length > room ? "…" + name.slice(1 - room) : name));
      }
      for (const { points, color } of panel.lines) {
        const path = points.map(([x, y]) => [place(panel, x) * width, y * height]).join(" ");
        inside.append(draw("polyline", { points: path, fill: "none", stroke: color, "stroke-width": 1.4 }));
      }
      const below = { x: left - 36, y: bottom + 1, width: right - left + 48, height: panel.ticks * height + 3, fill: "#fff" };
      overlay.append(draw("rect", { ...size, fill: "#fff" }), draw("rect", below), inside);
      [0, 0.5, 1].forEach((share, at) => {
        const x = panel.view[0] + share * (panel.view[1] - panel.view[0]), [low, high] = panel.limits ?? [];
        const mark = own.reduce((a, b) => (Math.abs(b.box[0] - x) < Math.abs(a.box[0] - x) ? b : a), own[0]);
        const text = panel.limits ? digits(low + ((x - panel.box[0]) / (panel.box[2] - panel.box[0])) * (high - low)) : mark?.facts()[0][1];
        const anchor = ["start", "middle", "end"][at];
        overlay.append(draw("text", { x: left + share * (right - left), y: bottom + 15, "text-anchor": anchor }, text ?? ""));
      });
    }
    point();
  };
  const zoom = (panel, from, to) => {
    const span = Math.min(Math.max(to - from, 1e-3), panel.box[2] - panel.box[0]);
    const start = Math.min(Math.max(from, panel.box[0]), panel.box[2] - span);
    panel.view = [start, start + span];
    redraw();
  };
  const zoomable = panels.filter((panel) => panel.zoom);
  const scale = (factor) => {
    for (const panel of zoomable) {
      const [from, to] = panel.view, half = ((to - from) * factor) / 2;
      const middle = current?.panel == panel ? (current.box[0] + current.box[2]) / 2 : panel.limits ? (from + to) / 2 : to;
      zoom(panel, middle - half, middle + half);
    }
  };
  if (zoomable.length) {
    const buttons = Object.entries({ "Zoom in": 0.4, "Zoom out": 2.5, Reset: 1e9 });
    const hint = make("span", {}, "or drag across the chart");
    chart.after(make("p", { className: "caption zoom" }, ...buttons.map(([name, factor]) => make("button", { onclick: () => scale(factor) }, name)), hint));
    if (!zoomable[0].limits && panels.length == 1) chart.scrollLeft = chart.scrollWidth; // A history opens at its newest runs.
  }

  frame.onpointerdown = (event) => {
    const [x, y] = position(event), panel = zoomable.find(({ box }) => box[0] <= x && x <= box[2] && box[1] <= y && y <= box[3]);
    dragged = panel && event.pointerType == "mouse" && { panel, x };
    if (dragged) frame.setPointerCapture(event.pointerId);
    point(nearest(event));
  };
  const range = (event) => [dragged.x, position(event)[0]].sort((a, b) => a - b);
  frame.onpointermove = (event) => {
    if (!dragged) return point(nearest(event));
    const [from, to] = range(event);
    outline([from, dragged.panel.box[1], to, dragged.panel.box[3]]);
  };
  frame.onpointerup = (event) => {
    const [from, to] = dragged ? range(event) : [0, 0];
    if (to - from > 0.005) zoom(dragged.panel, unplace(dragged.panel, from), unplace(dragged.panel, to));
    dragged = null;
  };
  frame.onpointerleave = (event) => (leaveTip(event), (cursor.hidden = tip.hidden));
  frame.onblur = () => (cursor.hidden = true);
  frame.ondragstart = () => false;
  frame.onkeydown = (event) => {
    const shown = marks.filter(inView), at = shown.indexOf(current);
    const steps = { ArrowRight: at + 1, ArrowDown: at + 1, ArrowLeft: at - 1, ArrowUp: at - 1, Home: 0, End: shown.length - 1 };
    if (event.key in steps) point(shown[Math.min(Math.max(steps[event.key], 0), shown.length - 1)]);
    else if (event.key == "+" || event.key == "-") scale(event.key == "+" ? 0.4 : 2.5);
    else return;
    event.preventDefault();
  };
}
