// What every page needs: its contents list, links to its sections, and the helpers that the other scripts share.
const make = (tag, fields, ...children) => {
  const element = Object.assign(document.createElement(tag), fields);
  element.append(...children);
  return element;
};
const draw = (tag, attributes, ...children) => {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const name in attributes) element.setAttribute(name, attributes[name]);
  element.append(...children);
  return element;
};
const dataIn = (parent) => JSON.parse(parent?.querySelector(":scope > script")?.textContent ?? "null");
const whole = (count) => count.toLocaleString("en");
const digits = (value) => value.toLocaleString("en", { maximumSignificantDigits: 4 });

const tip = document.body.appendChild(make("div", { className: "tip", role: "status", hidden: true }));
/** Show facts, each [name, text, url], beside a place in the window. The first is the heading. */
const showTip = (facts, x, y) => {
  const lines = facts.filter(([, text]) => text).map(([name, text, url], at) => {
    const value = url?.startsWith("https://") ? make("a", { href: url, rel: "noreferrer" }, text) : text;
    return at ? make("div", {}, make("span", {}, name + " "), value) : make("b", {}, value);
  });
  tip.replaceChildren(...lines);
  tip.hidden = false;
  tip.style.left = "0";
  const left = x + 10 + tip.offsetWidth < innerWidth - 20 ? x + 10 : Math.max(4, x - 10 - tip.offsetWidth);
  const top = y + 10 + tip.offsetHeight < innerHeight ? y + 10 : Math.max(4, y - 10 - tip.offsetHeight);
  Object.assign(tip.style, { left: left + scrollX + "px", top: top + scrollY + "px" });
};
const hideTip = () => (tip.hidden = true);
const leaveTip = (event) => event.pointerType == "touch" || tip.contains(event.relatedTarget) || hideTip();
tip.onpointerleave = leaveTip;
addEventListener("keydown", (event) => event.key == "Escape" && hideTip());
addEventListener("pointerdown", (event) => tip.contains(event.target) || hideTip(), true);

for (const heading of document.querySelectorAll("main h2, main h3[id]")) {
  if (heading.closest("a")) continue;
  let name = heading.textContent.toLowerCase().match(/[\p{L}\p{N}]+/gu)?.join("-") ?? "section";
  while (!heading.id && document.getElementById(name)) name += "-again";
  heading.id ||= name;
  const href = "#" + heading.id;
  if (heading.tagName == "H2") document.querySelector("nav").append(make("a", { href }, heading.textContent));
  heading.append(make("a", { href, className: "anchor", ariaLabel: "Link to this section" }));
}

const reveal = () => {
  const target = document.getElementById(decodeURIComponent(location.hash.slice(1)));
  target?.closest("details")?.setAttribute("open", "");
  target?.scrollIntoView();
};
addEventListener("hashchange", reveal);
addEventListener("load", reveal);
addEventListener("beforeprint", () => document.querySelectorAll("details").forEach((fold) => (fold.open = true)));
