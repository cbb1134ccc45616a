
const findings = JSON.parse(document.getElementById("findings").textContent);
const STEP = 25;

function make(tag, className, ...children) {
  const element = Object.assign(document.createElement(tag), { className });
  element.append(...children);
  return element;
}

// Spans count code points, as Python does.
function markedText(text, spans) {
  const letters = Array.from(text);
  const paragraph = Object.assign(make("p", "text"), { dir: "auto" });
  let done = 0;
  for (const [, start, end] of spans.sort((a, b) => a[1] - b[1])) {
    if (start < done) continue;
    paragraph.append(letters.slice(done, start).join(""), make("mark", "", letters.slice(start, end).join("")));
    done = end;
  }
  paragraph.append(letters.slice(done).join(""));
  return paragraph;
}

function termLine([value, sign, name, note], picture) {
  const line = make("p", `term ${sign}`, make("span", "value", value), " ", make("bdi", "", name), " ");
  line.append(make("span", "muted", note));
  if (picture) line.append(Object.assign(new Image(), { src: `data:image/png;base64,${picture}`, alt: name }));
  return line;
}

// The row's number leads to its own page. Where there is none, it opens all the row's terms.
function card([number, places, remark]) {
  const { says, terms, texts, pictures } = findings.rows[number];
  const chosen = places.map((place) => terms.at(place));
  const spans = chosen.flatMap((term) => term[4]);
  const lines = make("div", "small", ...chosen.map((term, i) => termLine(term, pictures?.[places[i]])));
  const opener = make(findings.folder ? "a" : "button", "opener", `Row ${number}`);
  if (findings.folder) opener.href = `${findings.folder}/${number}.html`;
  else opener.onclick = () => lines.replaceChildren(...terms.map((term, i) => termLine(term, pictures?.[i])));
  const paragraphs = texts.map((text, part) => markedText(text, spans.filter((span) => span[0] === part)));
  return make("article", "", make("header", "", opener, make("span", "muted small", remark || says)), ...paragraphs, lines);
}

// Shows the first few of some items, and a button for the next.
function paged(holder, items, first, noun, show) {
  const button = make("button", "more");
  const next = (count) => {
    for (const item of items.splice(0, count)) show(item, button);
    button.textContent = `Show more: ${items.length.toLocaleString("en")} ${noun}${items.length === 1 ? "" : "s"} left`;
    if (!items.length) button.remove();
  };
  button.onclick = () => next(STEP);
  holder.append(button);
  next(first);
}

function fill(holder) {
  if (holder.hasChildNodes()) return;
  paged(holder, findings.lists[holder.dataset.list], findings.first, "row", (entry, button) => button.before(card(entry)));
}

document.querySelectorAll("section > .rows").forEach(fill);
document.addEventListener("toggle", (event) => fill(event.target.lastElementChild), true);
for (const section of document.querySelectorAll("section")) {
  paged(section, [...section.querySelectorAll("details[hidden]")], 0, "finding", (line) => (line.hidden = false));
}
