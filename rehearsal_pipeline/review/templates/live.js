// Keeps the page as the store has it, and leaves the reader where they were.
"use strict";
const INTERVAL = 2000;
const FOCUSABLE = "a, summary, input, select, textarea, button, [tabindex]";
const notice = document.getElementById("status");
let version = document.currentScript.dataset.version;

// Each element under a key that its twin in a later page has too.
function keyed(main, selector) {
  const found = new Map();
  for (const element of main.querySelectorAll(selector)) {
    const row = element.closest("tr")?.querySelector("strong")?.title ?? "";
    let key = element.id || `${element.tagName} ${row} ${element.textContent}`;
    while (found.has(key)) key += "+";
    found.set(key, element);
  }
  return found;
}

function show(page) {
  const was = document.querySelector("main");
  const now = page.querySelector("main");
  const twins = keyed(now, FOCUSABLE);
  let focused = null;
  for (const [key, old] of keyed(was, FOCUSABLE)) {
    const twin = twins.get(key);
    if (!twin) continue;
    if (old.matches("summary")) twin.parentElement.open = old.parentElement.open;
    if (old.matches("input, select, textarea")) twin.value = old.value;
    if (old === document.activeElement) focused = twin;
  }
  const top = scrollY;
  was.replaceWith(now);
  scrollTo(0, top);
  focused?.focus({ preventScroll: true });
  const isNews = document.title !== page.title;
  document.title = page.title;
  version = page.querySelector("script")?.dataset.version ?? "none";
  notice.textContent = isNews ? `Now: ${page.title.split(":")[0]}` : "";
}

async function follow() {
  try {
    if (!document.hidden) {
      const reply = await fetch(location.href, { headers: { "If-None-Match": version } });
      if (reply.status === 304) {
        notice.textContent = "";
      } else if (reply.ok || reply.status === 409) {
        show(new DOMParser().parseFromString(await reply.text(), "text/html"));
      } else {
        throw new Error(reply.statusText);
      }
    }
  } catch {
    notice.textContent = "The server does not answer, so this page may be out of date.";
  }
  setTimeout(follow, INTERVAL);
}

setTimeout(follow, INTERVAL);
