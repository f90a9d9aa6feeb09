// Conveniences only: every page works without them.
"use strict";

// Name each mistake's field in the list at the top, and open any fold that hides it.
for (const link of document.querySelectorAll("#errors [data-field]")) {
  const field = document.getElementById(link.dataset.field);
  const label = field?.labels?.[0] ?? field?.querySelector("legend");
  if (label) link.prepend(`${label.textContent.trim()}: `);
  if (!field) link.removeAttribute("href");
  field?.closest("details")?.setAttribute("open", "");
  link.addEventListener("click", () => setTimeout(() => field?.focus()));
}

// Offer the values that the chosen attribute is known to have.
for (const select of document.querySelectorAll("[data-suggests]")) {
  const field = document.getElementById(select.dataset.suggests);
  const suggest = () => field.setAttribute("list", select.selectedOptions[0].dataset.list ?? "");
  select.addEventListener("change", suggest);
  suggest();
}

// A second click on a slow form must not send it twice.
addEventListener("submit", (event) => {
  if (event.target.ariaBusy) event.preventDefault();
  if (event.target.method === "post") event.target.ariaBusy = "true";
});
addEventListener("pageshow", () => {
  for (const form of document.forms) form.ariaBusy = null;
});

// Keep figures fresh, unless someone is reading them by keyboard or has selected some.
const REFRESH_MS = 5000;
const isInUse = (part) =>
  part.contains(document.activeElement) ||
  part.querySelector("details[open]") ||
  !getSelection().isCollapsed;

async function refresh() {
  if (!document.hidden) {
    const reply = await fetch(location.href, { headers: { "Trimtab-Refresh": "1" } }).catch(() => {});
    const isFresh = Boolean(reply?.ok && !reply.redirected);
    document.body.classList.toggle("stale", !isFresh);
    if (isFresh) {
      const page = new DOMParser().parseFromString(await reply.text(), "text/html");
      for (const part of document.querySelectorAll("[data-live]")) {
        const next = page.getElementById(part.id);
        if (next && !next.isEqualNode(part) && !isInUse(part)) part.replaceWith(next);
      }
    }
  }
  setTimeout(() => refresh().catch(() => document.body.classList.add("stale")), REFRESH_MS);
}
if (document.querySelector("main [data-live]:not(#paused)")) setTimeout(refresh, REFRESH_MS);
